// Package joblog reads the folder of a running ActiveMQ's scheduler, for what a browse does not tell. It never writes there.
//
// The files db-N.log hold batches, and a batch holds records. Numbers are big-endian.
//
//	batch:  28 (4 bytes) | 2 | "WRITE BATCH" | length of the records (4) | their Adler-32, or 0 (8) | records
//	record: length, with these 5 bytes (4) | 1 | kind | length (varint) | protocol buffer
package joblog

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/adler32"
	"io"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// Journal is the jobs that the folder held at the last read.
type Journal struct {
	dir string
	// end is where the next batch will be.
	end journalPlace
	// entries has the jobs by id. Several may have one id.
	entries map[string][]*journalEntry
}

type journalPlace struct {
	file   int
	offset int64
}

// Job is a scheduled message's timetable as it stands. Times are Unix milliseconds.
type Job struct {
	ID  string
	To  openwire.Destination
	Due int64
	// Repeat is the number of deliveries after the next, or -1 for no end.
	Delay, Period, Repeat int64
	Cron                  string
}

// journalEntry is a job, and the place of its message.
type journalEntry struct {
	Job
	place journalPlace
	bytes int
	// firstRepeat is the repeat count that the job began with.
	firstRepeat, expiration int64
}

// The kinds of record, and the fields that they use.
const (
	jobAdded       = 11 // 2 id, 4 cron, 5 delay, 6 period, 7 repeat, 8 message, 9 due
	jobRescheduled = 12 // 2 id, 3 former due, 4 due, 5 deliveries so far
	jobRemoved     = 13 // 2 id, 3 due, or -1 for any
	rangeRemoved   = 14 // 2 first due, 3 last due
)

const (
	batchMagic      = "\x00\x00\x00\x1c\x02WRITE BATCH"
	batchHeadBytes  = 28
	recordHeadBytes = 5
	// storeVersion is an OpenWire version that lays a message out as all from 10 on do.
	storeVersion = 11
)

func Open(dir string) (*Journal, error) {
	j := &Journal{dir: dir, entries: map[string][]*journalEntry{}}
	if _, err := os.Stat(filepath.Join(dir, "scheduleDB.data")); err != nil {
		return nil, fmt.Errorf("--scheduler-dir is not the folder of ActiveMQ's scheduler, such as data/localhost/scheduler: %w", err)
	}
	return j, nil
}

func (j *Journal) path(file int) string { return filepath.Join(j.dir, fmt.Sprintf("db-%d.log", file)) }

// refresh reads what ActiveMQ has written since the last call.
func (j *Journal) refresh() error {
	names, err := os.ReadDir(j.dir)
	if err != nil {
		return err
	}
	var files []int
	for _, name := range names {
		var file int
		if _, err := fmt.Sscanf(name.Name(), "db-%d.log", &file); err == nil && file >= j.end.file && filepath.Base(j.path(file)) == name.Name() {
			files = append(files, file)
		}
	}
	slices.Sort(files)
	for i, file := range files {
		from := journalPlace{file: file}
		if file == j.end.file {
			from = j.end
		}
		// ActiveMQ deletes a file once nothing in it matters. It may be writing the last batch of the newest file.
		switch err := j.readFile(from); {
		case err == nil, errors.Is(err, os.ErrNotExist), errors.Is(err, errTornBatch) && i >= len(files)-1:
		default:
			return fmt.Errorf("read %s: %w", j.path(file), err)
		}
	}
	return nil
}

var errTornBatch = errors.New("a batch is damaged")

func (j *Journal) readFile(at journalPlace) error {
	f, err := os.Open(j.path(at.file))
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }() // it was only read
	info, err := f.Stat()
	if err != nil {
		return err
	}
	r := bufio.NewReader(io.NewSectionReader(f, at.offset, info.Size()-at.offset))
	for {
		var head [batchHeadBytes]byte
		if _, err := io.ReadFull(r, head[:]); err != nil || !bytes.HasPrefix(head[:], []byte(batchMagic)) {
			return nil //nolint:nilerr // the rest of the file is unused
		}
		length, sum := int64(binary.BigEndian.Uint32(head[len(batchMagic):])), binary.BigEndian.Uint64(head[len(batchMagic)+4:])
		if at.offset += batchHeadBytes; length > info.Size()-at.offset {
			return errTornBatch
		}
		records := make([]byte, length)
		if _, err := io.ReadFull(r, records); err != nil || sum != 0 && sum != uint64(adler32.Checksum(records)) {
			return errTornBatch
		}
		for len(records) > 0 {
			if len(records) <= recordHeadBytes {
				return errTornBatch
			}
			size := int(binary.BigEndian.Uint32(records))
			if size <= recordHeadBytes || size > len(records) {
				return errTornBatch
			}
			if err := j.apply(records[recordHeadBytes:size], journalPlace{at.file, at.offset + recordHeadBytes}); err != nil {
				return err
			}
			records, at.offset = records[size:], at.offset+int64(size)
		}
		j.end = at
	}
}

// recordFields is a record's protocol buffer, by field number.
type recordFields struct {
	numbers map[protowire.Number]int64
	texts   map[protowire.Number][]byte
}

func parseRecord(record []byte) (recordFields, error) {
	f := recordFields{map[protowire.Number]int64{}, map[protowire.Number][]byte{}}
	b, n := protowire.ConsumeBytes(record[1:])
	for n >= 0 && len(b) > 0 {
		var field protowire.Number
		var kind protowire.Type
		if field, kind, n = protowire.ConsumeTag(b); n < 0 {
			break
		}
		switch b = b[n:]; kind {
		case protowire.VarintType:
			var v uint64
			v, n = protowire.ConsumeVarint(b)
			f.numbers[field] = int64(v)
		case protowire.BytesType:
			f.texts[field], n = protowire.ConsumeBytes(b)
		default:
			n = protowire.ConsumeFieldValue(field, kind, b)
		}
		b = b[max(n, 0):]
	}
	return f, protowire.ParseError(n)
}

func (f recordFields) message() (*openwire.Message, error) {
	decoder := openwire.NewDecoder(bytes.NewReader(f.texts[8]), int64(len(f.texts[8])))
	decoder.SetFormat(openwire.Format{Version: storeVersion, MaxFrameBytes: int64(len(f.texts[8]))})
	command, err := decoder.Decode()
	if m, ok := command.(*openwire.Message); ok && err == nil {
		return m, nil
	}
	return nil, errors.Join(fmt.Errorf("job %s has no message in storeOpenWireVersion 10 or later", f.texts[2]), err)
}

func (j *Journal) apply(record []byte, at journalPlace) error {
	if kind := record[0]; kind < jobAdded || kind > rangeRemoved {
		return nil
	}
	f, err := parseRecord(record)
	if err != nil || string(f.texts[1]) != "JMS" { // plugins may have schedulers of their own
		return err
	}
	id := string(f.texts[2])
	// A lone job may seem to have another time, if ActiveMQ has deleted the file with an earlier change.
	named := func(e *journalEntry) bool {
		return len(j.entries[id]) == 1 || f.numbers[3] == -1 || e.Due == f.numbers[3]
	}
	switch record[0] {
	case jobAdded:
		m, err := f.message()
		if err != nil {
			return err
		}
		repeat := int64(int32(f.numbers[7]))
		j.entries[id] = append(j.entries[id], &journalEntry{
			Job:   Job{ID: id, To: m.Destination, Due: f.numbers[9], Delay: f.numbers[5], Period: f.numbers[6], Repeat: repeat, Cron: string(f.texts[4])},
			place: at, bytes: len(record), firstRepeat: repeat, expiration: m.Expiration,
		})
	case jobRescheduled:
		if i := slices.IndexFunc(j.entries[id], named); i >= 0 {
			e := j.entries[id][i]
			if e.Due = f.numbers[4]; e.Cron == "" && e.firstRepeat > 0 {
				e.Repeat = max(e.firstRepeat-f.numbers[5], 0)
			}
		}
	case jobRemoved:
		j.remove(id, named)
	case rangeRemoved:
		for id := range j.entries {
			j.remove(id, func(e *journalEntry) bool { return e.Due >= f.numbers[2] && e.Due <= f.numbers[3] })
		}
	}
	return nil
}

func (j *Journal) remove(id string, gone func(*journalEntry) bool) {
	if j.entries[id] = slices.DeleteFunc(j.entries[id], gone); len(j.entries[id]) == 0 {
		delete(j.entries, id)
	}
}

// Jobs returns the jobs that a browse has shown, as the journal has them, and those that a browse cannot show because they
// had expired by now. probe is a job that the running broker has just added, so a copy of the folder would lack it.
func (j *Journal) Jobs(probe string, shown map[string]bool, now int64) (all []Job, err error) {
	if err := j.refresh(); err != nil {
		return nil, err
	}
	if j.entries[probe] == nil {
		return nil, fmt.Errorf("%s is not the scheduler's folder of the running source, or its journal is damaged", j.dir)
	}
	var recorded []*journalEntry
	for id, entries := range j.entries {
		for _, e := range entries {
			if shown[id] || e.expiration > 0 && e.expiration <= now {
				recorded = append(recorded, e)
			}
		}
	}
	slices.SortFunc(recorded, func(a, b *journalEntry) int {
		return cmp.Or(cmp.Compare(a.Due, b.Due), cmp.Compare(a.place.file, b.place.file), cmp.Compare(a.place.offset, b.place.offset))
	})
	for _, e := range recorded {
		all = append(all, e.Job)
	}
	return all, nil
}

// Read brings a job up to date and returns its message, or nil if the job has gone or shares its id.
func (j *Journal) Read(of *Job) (*openwire.Message, error) {
	if err := j.refresh(); err != nil {
		return nil, err
	}
	if len(j.entries[of.ID]) != 1 {
		return nil, nil
	}
	e := j.entries[of.ID][0]
	*of = e.Job
	f, err := os.Open(j.path(e.place.file))
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }() // it was only read
	record := make([]byte, e.bytes)
	if _, err := f.ReadAt(record, e.place.offset); err != nil {
		return nil, err
	}
	fields, err := parseRecord(record)
	if err != nil {
		return nil, err
	}
	return fields.message()
}
