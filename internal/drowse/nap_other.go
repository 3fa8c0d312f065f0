//go:build !linux

package drowse

import "time"

// The saving has been measured only on Linux.
const canNap = false

func nap(time.Duration) {}
