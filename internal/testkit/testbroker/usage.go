//go:build unix

package testbroker

import (
	"fmt"
	"os"
	"strings"
)

// Pid is the id of the running broker's process.
func (b *Broker) Pid() int { return b.process.Pid }

// PeakResidentBytes is the most memory that the running broker has had resident. It needs Linux.
func (b *Broker) PeakResidentBytes() (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.Pid()))
	if err != nil {
		return 0, err
	}
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kib int64
	_, err = fmt.Sscan(line, &kib)
	return kib << 10, err
}
