package server

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// unmapProgram takes the binary's unchanged pages out of the process's resident memory. Initialising every package has
// touched most of the binary, and a running broker needs far less. The pages stay in the page cache, so using one again reads no disk.
func unmapProgram() {
	path, err := os.Readlink("/proc/self/exe")
	if err != nil {
		return
	}
	smaps, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		return
	}
	for _, m := range unchangedMappings(string(smaps), path) {
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, m.start, m.end-m.start, syscall.MADV_DONTNEED) // if it fails, the pages stay
	}
}

type mapping struct{ start, end uintptr }

// unchangedMappings returns the read-only mappings of a file in which every page is still the file's.
// A loader's relocations and a debugger's breakpoints are in anonymous pages, which unmapping would lose.
func unchangedMappings(smaps, path string) (unchanged []mapping) {
	var m mapping
	var permissions string
	zeros := 0 // how many of the two sizes that must be zero have been seen, or negative for another file's mapping
	for line := range strings.Lines(smaps) {
		fields := strings.Fields(line)
		switch {
		case len(fields) < 2:
		case !strings.HasSuffix(fields[0], ":"):
			_, err := fmt.Sscanf(line, "%x-%x %s", &m.start, &m.end, &permissions)
			if zeros = 0; err != nil || strings.Contains(permissions, "w") || !strings.HasSuffix(line, " "+path+"\n") {
				zeros = -2
			}
		case (fields[0] == "Anonymous:" || fields[0] == "Swap:") && fields[1] == "0":
			if zeros++; zeros == 2 {
				unchanged = append(unchanged, m)
			}
		}
	}
	return unchanged
}
