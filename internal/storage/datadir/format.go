package datadir

import (
	"fmt"

	"github.com/keelmq/keelmq/internal/storage/record"
)

const (
	formatName = "FORMAT"
	formatLine = "KeelMQ data format %d\n"
)

// Format returns the format that a release must be able to read to open the directory. Any goroutine may call it.
func (d *Dir) Format() record.Format { return max(record.Format(d.format.Load()), record.Format1) }

// RaiseFormat durably writes a newer format to FORMAT, so that older releases refuse the directory. Call it before
// storing anything in that format.
func (d *Dir) RaiseFormat(format record.Format) error {
	if format <= d.Format() {
		return nil
	}
	if format > record.NewestFormat {
		return fmt.Errorf("the data has format %d and this KeelMQ reads up to %d: run the newer KeelMQ that wrote it", format, record.NewestFormat)
	}
	// During Build the file does not exist yet. Only note the format here, and create will write it.
	if d.complete {
		err := d.stage(formatName, fmt.Appendf(nil, formatLine, format))
		if err == nil {
			err = d.rename(d.join(formatName+newSuffix), d.join(formatName))
		}
		if err != nil {
			return fmt.Errorf("raise data directory %q to format %d: %w", d.path, format, err)
		}
	}
	d.format.Store(uint32(format))
	return nil
}

// loadFormat reads FORMAT. It also deletes a FORMAT.new that a crash during RaiseFormat has left. Nothing in the
// new format had been stored by then, and that file would make the older release refuse the directory.
func (d *Dir) loadFormat() error {
	format, err := d.readFormat(formatName)
	if err != nil {
		return err
	}
	d.format.Store(uint32(format))
	d.complete = true
	return d.fs.RemoveAll(d.join(formatName + newSuffix))
}

func (d *Dir) readFormat(name string) (format int, err error) {
	text, err := d.read(name)
	if err != nil {
		return 0, err
	}
	if _, err := fmt.Sscanf(string(text), formatLine, &format); err != nil || format < 1 {
		return 0, fmt.Errorf("%q is not KeelMQ's format file: choose an empty or new directory, or restore this one from a backup", d.join(name))
	}
	return format, nil
}

// refuseNewer returns an error if FORMAT or FORMAT.new names a format that this build cannot read. It ignores an
// unreadable file, which the caller reports.
func (d *Dir) refuseNewer() error {
	for _, name := range []string{formatName, formatName + newSuffix} {
		if format, err := d.readFormat(name); err == nil && format > int(record.NewestFormat) {
			return fmt.Errorf("data directory %q has format %d and this KeelMQ reads up to %d: run the newer KeelMQ that wrote it", d.path, format, record.NewestFormat)
		}
	}
	return nil
}
