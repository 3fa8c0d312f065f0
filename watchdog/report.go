package watchdog

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"
)

// A report is one summary line, which starts with the time, and then the goroutine dump.

const (
	maxSummaryStalls = 8
	maxSummaryBytes  = 64 << 10
)

// LastReport returns the one-line summary in a [Config.ReportFile]: when the stall was found, what
// was stuck and for how long. If there is no such file it returns "" and no error. The file stays.
func LastReport(file string) (string, error) {
	f, err := os.Open(file)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", fmt.Errorf("read the last stall report: %w", err)
	}
	defer f.Close() //nolint:errcheck // only read
	line, err := bufio.NewReader(io.LimitReader(f, maxSummaryBytes)).ReadString('\n')
	if err != nil && !errors.Is(err, io.EOF) {
		return "", fmt.Errorf("read the last stall report: %w", err)
	}
	stamp, _, _ := strings.Cut(line, " ")
	if _, err := time.Parse(time.RFC3339, stamp); err != nil {
		return "", fmt.Errorf("%s is not a stall report: it does not start with a time", file)
	}
	return strings.TrimSpace(line), nil
}

func appendSummary(b []byte, now time.Time, stalls []Stall) []byte {
	b = now.UTC().AppendFormat(b, time.RFC3339)
	separator := " "
	for _, s := range stalls[:min(len(stalls), maxSummaryStalls)] {
		b = append(b, separator+s.Error()...)
		separator = "; "
	}
	if more := len(stalls) - maxSummaryStalls; more > 0 {
		b = fmt.Appendf(b, "; and %d more", more)
	}
	return append(b, '\n')
}

// writeReport replaces file, and keeps the earlier report if it cannot. It does not sync: the disk
// may be what is stuck, and a thread waiting for it in the kernel keeps a process from exiting.
func writeReport(file string, report []byte) error {
	temp := file + ".tmp"
	err := os.WriteFile(temp, report, 0o600)
	if err == nil {
		err = os.Rename(temp, file)
	}
	if err != nil {
		_ = os.Remove(temp) // the first error is the one to report
	}
	return err
}
