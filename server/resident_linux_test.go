package server

import (
	"slices"
	"testing"
)

func TestOnlyTheBinarysUnchangedPagesAreUnmapped(t *testing.T) {
	entry := func(header, anonymous, swap string) string {
		return header + "\nRss: 8 kB\nAnonymous: " + anonymous + " kB\nSwap: " + swap + " kB\nSwapPss: 0 kB\nVmFlags: rd mr\n"
	}
	smaps := entry("1000-2000 r-xp 00000000 fe:00 7    /opt/my broker", "0", "0") +
		entry("2000-3000 r--p 00001000 fe:00 7    /opt/my broker", "4", "0") +
		entry("3000-4000 r--p 00002000 fe:00 7    /opt/my broker", "0", "4") +
		entry("4000-5000 rw-p 00003000 fe:00 7    /opt/my broker", "0", "0") +
		entry("5000-6000 r--p 00000000 fe:00 8    /lib/other", "0", "0") +
		entry("6000-7000 r--p 00000000 00:00 0", "0", "0")
	if got := unchangedMappings(smaps, "/opt/my broker"); !slices.Equal(got, []mapping{{0x1000, 0x2000}}) {
		t.Errorf("got %x", got)
	}
	unmapProgram() // the test must go on running
}
