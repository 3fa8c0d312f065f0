package datadir

import (
	"fmt"

	"github.com/keelmq/keelmq/internal/storage/record"
)

const (
	formatName = "FORMAT"
	formatLine = "KeelMQ data format %d\n"
)

// Format returns the format that a KeelMQ must read to open the directory. Any goroutine may call it.
func (d *Dir) Format() record.Format { return max(record.Format(d.format.Load()), record.Format1) }

// RaiseFormat durably closes the directory to releases that do not read the format.
// Call it before anything of that format is stored.
func (d *Dir) RaiseFormat(format record.Format) error {
	if format <= d.Format() {
		return nil
	}
	if format > record.NewestFormat {
		return fmt.Errorf("the data has format %d and this KeelMQ reads up to %d: run the newer KeelMQ that wrote it", format, record.NewestFormat)
	}
	// Until Build has finished there is no file, and create writes the format that is noted here.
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

// loadFormat also deletes the FORMAT.new of a raise that a crash cut short. Nothing of
// the new format was stored then, and the file would keep the older release out.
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

// refuseNewer also refuses a directory that a newer KeelMQ had only begun to write.
// A file that cannot be read is left to the caller.
func (d *Dir) refuseNewer() error {
	for _, name := range []string{formatName, formatName + newSuffix} {
		if format, err := d.readFormat(name); err == nil && format > int(record.NewestFormat) {
			return fmt.Errorf("data directory %q has format %d and this KeelMQ reads up to %d: run the newer KeelMQ that wrote it", d.path, format, record.NewestFormat)
		}
	}
	return nil
}
