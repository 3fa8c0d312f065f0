package document

import (
	"fmt"
	"slices"
	"strings"
)

// Change is what happens to one entry.
type Change struct {
	Kind Kind
	// Label is the entry's.
	Label         string
	before, after Entry
}

// Kind is a kind of change.
type Kind string

// The kinds.
const (
	Added   Kind = "added"
	Changed Kind = "changed"
	Removed Kind = "removed"
)

// Diff lists the changes that turn one document into another, with the removals first.
// The order of users, groups and policies has no meaning, and is no change.
func Diff(from, to Document) (changes []Change) {
	before, after := from.byLabel(), to.byLabel()
	for _, e := range from.entries {
		if _, kept := after[e.Label]; !kept {
			changes = append(changes, Change{Kind: Removed, Label: e.Label, before: e})
		}
	}
	for _, e := range to.entries {
		if old, existed := before[e.Label]; !existed {
			changes = append(changes, Change{Kind: Added, Label: e.Label, after: e})
		} else if old.JSON != e.JSON {
			changes = append(changes, Change{Kind: Changed, Label: e.Label, before: old, after: e})
		}
	}
	return changes
}

// Details has a line for each key that changes. It shows no password's hash.
func (c Change) Details() []string {
	if c.Kind == Removed {
		return nil
	}
	lines := describe(nil, "", c.before.Value(), c.after.Value())
	if c.Kind == Added && c.after.IsItem() && len(lines) > 0 {
		return lines[1:] // the label has the first key
	}
	return lines
}

func describe(lines []string, path string, before, after *Value) []string {
	prefix := ""
	if path != "" {
		prefix = path + ": "
	}
	switch {
	case equal(before, after):
		return lines
	case after == nil:
		return append(lines, prefix+"no longer set")
	case isSecret(path) && before == nil:
		return append(lines, prefix+"set")
	case isSecret(path):
		return append(lines, prefix+"changed")
	case len(after.Keys) > 0 && (before == nil || before.Keys != nil):
		for _, key := range KeysOf(before, after) {
			lines = describe(lines, strings.TrimPrefix(path+"."+key, "."), before.at(key), after.at(key))
		}
		return lines
	case before == nil:
		return append(lines, prefix+after.String())
	case before.isSet() && after.isSet():
		var edits []string
		for _, text := range without(before.texts(), after.texts()) {
			edits = append(edits, "-"+quoteYAML(text))
		}
		for _, text := range without(after.texts(), before.texts()) {
			edits = append(edits, "+"+quoteYAML(text))
		}
		if edits != nil {
			return append(lines, prefix+strings.Join(edits, " "))
		}
	}
	return append(lines, fmt.Sprintf("%s%s -> %s", prefix, before, after))
}

// without returns the texts that are not among the others.
func without(texts, others []string) []string {
	set := make(map[string]bool, len(others))
	for _, text := range others {
		set[text] = true
	}
	return slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return set[text] })
}

// summaryBytes is about the longest summary.
const summaryBytes = 400

// Summary names the first changes on one line, and counts the rest.
func Summary(changes []Change) string {
	var b strings.Builder
	for i, c := range changes {
		if i > 0 {
			b.WriteString("; ")
		}
		if b.Len() > summaryBytes {
			fmt.Fprintf(&b, "%d more", len(changes)-i)
			break
		}
		fmt.Fprintf(&b, "%s %.200s", c.Kind, c.Label)
	}
	return b.String()
}
