//go:build !unix

package server

import "math"

func openFileLimit() int { return math.MaxInt32 }
