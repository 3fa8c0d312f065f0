package format_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/backup"
	"github.com/keelmq/keelmq/internal/storage/datadir"
	"github.com/keelmq/keelmq/internal/storage/journal"
	"github.com/keelmq/keelmq/internal/storage/record"
)

func firstFixture(t *testing.T) (root string) {
	archive, err := os.ReadFile("testdata/v1.0.0.zip")
	must(t, err)
	return unpack(t, archive)
}

func contentsOf(t *testing.T, dir string) map[string][]byte {
	files := map[string][]byte{}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path], err = os.ReadFile(path)
		}
		return err
	}))
	return files
}

func TestNewerDirectoryIsRefusedAndLeftAsItIs(t *testing.T) {
	t.Parallel()
	// The second is a restore that a crash cut short at its last step.
	for _, name := range []string{"FORMAT", "FORMAT.new"} {
		dir := filepath.Join(firstFixture(t), dataName)
		line := fmt.Appendf(nil, "KeelMQ data format %d\n", int(record.NewestFormat)+1)
		must(t, errors.Join(os.Remove(filepath.Join(dir, "FORMAT")), os.WriteFile(filepath.Join(dir, name), line, 0o600)))
		before, want := contentsOf(t, dir), fmt.Sprintf("has format %d", int(record.NewestFormat)+1)

		_, err := startBroker(t, dir)
		wantError(t, err, want, "newer KeelMQ")
		_, err = backup.Check(t.Context(), dir, filepath.Join(t.TempDir(), "salvaged"), nil)
		wantError(t, err, want, "newer KeelMQ")
		if !reflect.DeepEqual(contentsOf(t, dir), before) {
			t.Errorf("with a newer %s, the directory was changed", name)
		}
	}
}

// newerRecords are what a later format might log. Each comes with what its refusal must say.
func newerRecords() map[string][]byte {
	queue := &record.QueueRow{ID: 1 << 60, Name: "q"}
	version, operation, flag := record.Record{record.SaveRow(queue)}.Encode(), record.Record{}.Encode(), record.SaveRow(queue)
	version[0] = 200
	flag.Value[len(flag.Value)-1] = 0x40
	table := record.SaveRow(queue)
	table.Key.Table = 202
	retained := record.SaveRow(&record.RetainedRow{ID: 1})
	retained.Value[1] = 103
	return map[string][]byte{
		"record version 200":   version,
		"operation 201":        append(operation, 201),
		"table 202":            record.Record{table}.Encode(),
		"envelope version 103": record.Record{retained}.Encode(),
		"flag":                 record.Record{flag}.Encode(),
	}
}

func TestNewerRecordStopsTheBroker(t *testing.T) {
	t.Parallel()
	for want, data := range newerRecords() {
		dir := t.TempDir()
		broker, err := startBroker(t, dir)
		must(t, err)
		must(t, broker.Close())
		j, err := journal.Open(journal.Config{FS: vfs.Default, Dir: filepath.Join(dir, "journal")})
		must(t, err)
		must(t, errors.Join(j.Append(j.State(), []journal.Entry{{Index: j.Last() + 1, Term: j.State().Term, Data: data}}), j.Close()))

		// It is not skipped at the second attempt either.
		for range 2 {
			_, err = startBroker(t, dir)
			wantError(t, err, want, "newer KeelMQ")
		}
	}
}

func TestNewerBackupIsRefused(t *testing.T) {
	t.Parallel()
	stream, err := os.ReadFile(filepath.Join(firstFixture(t), backupName))
	must(t, err)
	line, frames, _ := bytes.Cut(stream, []byte("\n"))
	streams := map[string][]byte{
		"format 9":  slices.Concat([]byte("KeelMQ backup 9\n"), frames),
		"format 10": slices.Concat([]byte("KeelMQ backup 10\n"), frames),
	}
	for want, data := range newerRecords() {
		streams[want] = append(line[:len(line):len(line)], '\n')
		sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
		for i, payload := range [][]byte{[]byte("{}"), data, nil} {
			frame := append(binary.BigEndian.AppendUint32([]byte{"mre"[i]}, uint32(len(payload))), payload...)
			sum.Write(frame)
			streams[want] = sum.Sum(append(streams[want], frame...))
		}
	}
	for want, stream := range streams {
		_, err := backup.Verify(t.Context(), bytes.NewReader(stream), nil)
		wantError(t, err, want, "newer KeelMQ")
		dir := t.TempDir()
		_, err = backup.Restore(t.Context(), bytes.NewReader(stream), vfs.Default, dir, nil)
		if wantError(t, err, want, "newer KeelMQ"); datadir.Exists(vfs.Default, dir) {
			t.Errorf("%s: the restore left a data directory", want)
		}
	}
}

func TestNewerEnvelopeIsRefused(t *testing.T) {
	version, flag := record.EncodeHeader(new(model.Header)), record.EncodeHeader(new(model.Header))
	version[0], flag[1] = 200, 0x40
	wantError(t, record.DecodeHeader(new(model.Header), version), "envelope version 200", "newer KeelMQ")
	wantError(t, record.DecodeHeader(new(model.Header), flag), "flag", "newer KeelMQ")
}
