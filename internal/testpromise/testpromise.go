// Package testpromise holds the product to the lists in api/, of what releases have promised.
package testpromise

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
)

var write = flag.Bool("promise", false, "rewrite the lists in api/")

// Keep fails the test for each line of the file that is not among today's lines. Lines may be added.
func Keep(t testing.TB, file string, today []string) {
	t.Helper()
	if *write {
		lines := slices.Compact(slices.Sorted(slices.Values(today)))
		if err := os.WriteFile(file, []byte(strings.Join(lines, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	promised, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(promised)) {
		if line = strings.TrimSpace(line); !slices.Contains(today, line) {
			t.Errorf("%s promises %q, which is gone or has changed", file, line)
		}
	}
}
