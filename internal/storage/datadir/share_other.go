//go:build !unix

package datadir

import "os"

// share has nothing to do on Windows, where a broker's lock keeps others from opening the file.
func share(*os.File) bool { return true }
