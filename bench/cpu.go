package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// cpuSeconds adds up the CPU time of some processes. It reads their CPU clocks, because /proc counts in steps of
// 10 ms, which is too coarse for a short round.
func cpuSeconds(pids ...int) (seconds float64, err error) {
	for _, pid := range pids {
		const scheduledTime = 2 // CPUCLOCK_SCHED; the id is built as clock_getcpuclockid builds it
		var t unix.Timespec
		if err := unix.ClockGettime(int32(^pid<<3|scheduledTime), &t); err != nil {
			return 0, fmt.Errorf("read the CPU time of process %d: %w", pid, err)
		}
		seconds += float64(t.Nano()) / 1e9
	}
	return seconds, nil
}

// machineCPUSeconds is the time that all cores have spent at work.
func machineCPUSeconds() (seconds float64, err error) {
	const ticksPerSecond = 100 // USER_HZ
	text, err := os.ReadFile("/proc/stat")
	if err != nil {
		return 0, err
	}
	line, _, _ := strings.Cut(string(text), "\n")
	fields := strings.Fields(line)
	for _, column := range []int{1, 2, 3, 6, 7, 8} { // all but idle and iowait
		ticks, err := strconv.ParseFloat(fields[column], 64)
		if err != nil {
			return 0, fmt.Errorf("/proc/stat: %w", err)
		}
		seconds += ticks / ticksPerSecond
	}
	return seconds, nil
}
