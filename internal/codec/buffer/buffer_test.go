package buffer

import (
	"bytes"
	"crypto/rand"
	"testing"
)

func TestGrownKeepsEveryByte(t *testing.T) {
	for _, n := range []int{0, 1, stepBytes, stepBytes + 1, 3*stepBytes - 1} {
		b := make([]byte, n)
		_, _ = rand.Read(b) // never fails
		if got := Grown(b, n+7); !bytes.Equal(got, b) || cap(got) != n+7 {
			t.Errorf("%d bytes became %d, with a capacity of %d", n, len(got), cap(got))
		}
	}
}
