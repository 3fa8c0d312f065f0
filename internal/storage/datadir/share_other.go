//go:build !unix

package datadir

import "os"

// share does nothing on Windows, where a broker's lock already keeps others from opening the file.
func share(*os.File) bool { return true }
