package watchdog

import (
	"bytes"
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strconv"
)

const maxDumpBytes = 64 << 20

// appendGoroutines appends the stacks of all goroutines, in the runtime's format, with those on
// the stalled paths first.
//
// Go has no cheap way to learn which goroutine is running, so a Path does not record that. This function finds the
// goroutine by searching the text of the dump. Profiler labels would identify it too, but setting them would erase
// the caller's own labels.
func appendGoroutines(b []byte, stalls []Stall) []byte {
	dump, whole := allStacks()
	stacks := bytes.Split(bytes.TrimSpace(dump), []byte("\n\n"))

	// Each stall costs a pass over the dump, so only those that the summary names are sought.
	var traces []trace
	for _, s := range stalls[:min(len(stalls), maxSummaryStalls)] {
		traces = append(traces, traceOf(s.Path))
	}
	placed := 0
	for _, t := range traces {
		rest := stacks[placed:]
		for _, i := range t.closest(rest) {
			rest[i], stacks[placed] = stacks[placed], rest[i]
			placed++
		}
	}

	b = slices.Grow(b, len(dump)+2)
	for _, stack := range stacks {
		b = append(append(append(b, '\n'), stack...), '\n')
	}
	if !whole {
		b = fmt.Appendf(b, "\n(dump cut at %d MiB)\n", maxDumpBytes>>20)
	}
	return b
}

func allStacks() (dump []byte, whole bool) {
	// Every attempt stops the world, so the first guess is generous.
	for size := (runtime.NumGoroutine() + 32) * 2048; ; size *= 4 {
		buf := make([]byte, min(size, maxDumpBytes))
		n := runtime.Stack(buf, true)
		if n < len(buf) || len(buf) == maxDumpBytes {
			return buf[:n], n < len(buf)
		}
	}
}

// A trace is what a path leaves in the stack of the goroutine that is on it.
type trace struct {
	doFrame []byte     // Do, with the path's address as its receiver
	callers []callSite // of the first Enter, innermost first
}

type callSite struct {
	function []byte // as it starts a frame in a dump
	line     int
}

func traceOf(p *Path) trace {
	t := trace{doFrame: fmt.Appendf(nil, ".(*Path).Do(%p", p)}
	n := p.callerCount.Load()
	frames := runtime.CallersFrames(p.callers[:n])
	for more := n > 0; more; {
		var f runtime.Frame
		f, more = frames.Next()
		t.callers = append(t.callers, callSite{[]byte("\n" + f.Function + "("), f.Line})
	}
	return t
}

// closest returns, in rising order, the indexes of the stacks that match t best, if any matches.
func (t trace) closest(stacks [][]byte) []int {
	var indexes []int
	best := 1
	for i, stack := range stacks {
		score := t.score(stack)
		switch cmp.Compare(score, best) {
		case 1:
			best, indexes = score, []int{i}
		case 0:
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// score is highest for the goroutine inside Do, then for those that share the innermost frame with
// the first Enter, and zero for one that cannot be on the path.
func (t trace) score(stack []byte) int {
	if _, after, ok := bytes.Cut(stack, t.doFrame); ok && len(after) > 0 && (after[0] == ',' || after[0] == '?') {
		return len(t.callers) + 1
	}
	for depth, site := range t.callers {
		if _, frame, ok := bytes.Cut(stack, site.function); ok {
			if frameLine(frame) < site.line {
				return 0 // not there yet: waiting for the lock, say
			}
			return len(t.callers) - depth
		}
	}
	return 0
}

// frameLine returns the line number of a frame in a dump, given the text from its arguments on:
//
//	0x1, 0x2)
//		/dir/file.go:12 +0x1d
func frameLine(frame []byte) int {
	_, location, _ := bytes.Cut(frame, []byte("\n"))
	location, _, _ = bytes.Cut(location, []byte("\n"))
	digits, _, _ := bytes.Cut(location[bytes.LastIndexByte(location, ':')+1:], []byte(" "))
	line, _ := strconv.Atoi(string(digits)) // zero where the dump was cut
	return line
}
