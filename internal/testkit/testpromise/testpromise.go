// Package testpromise holds the product to the lists in api/, of what releases have promised.
package testpromise

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
)

var extend = flag.Bool("promise", false, "add to the lists in api/")

// Keep fails the test for each line of the file that is not among today's lines.
// With -promise, and if none is missing, it adds the new ones.
func Keep(t testing.TB, file string, today []string) {
	t.Helper()
	promised, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(promised)) {
		if line = strings.TrimSpace(line); !slices.Contains(today, line) {
			t.Errorf("%s promises %q, which is gone or has changed", file, line)
		}
	}
	if *extend && !t.Failed() {
		lines := slices.Compact(slices.Sorted(slices.Values(today)))
		if err := os.WriteFile(file, []byte(strings.Join(lines, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}
