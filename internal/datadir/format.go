package datadir

import "fmt"

// Format is the version of everything in a data directory. docs/format.md says when and how it rises.
const Format = 1

const (
	formatName = "FORMAT"
	formatLine = "KeelMQ data format %d\n"
)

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
		if format, err := d.readFormat(name); err == nil && format > Format {
			return fmt.Errorf("data directory %q has format %d and this KeelMQ reads up to %d: run the newer KeelMQ that wrote it", d.path, format, Format)
		}
	}
	return nil
}
