package document

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

// Edit is an operator's edit of a file that may be out of date.
type Edit struct {
	// Before is the file as the node last read it, and After is the file now.
	Before, After Document
	// Gap is set if the history no longer reaches back to Before. Whatever the edit adds may then have come and gone, and is
	// left out. So is a change to a value that the cluster has changed too. Removals are made as usual.
	Gap bool
}

// ApplyTo makes the edit in a newer document. It changes only the values that differ between Before and After, so
// the stale parts of a file undo nothing.
//
// An edit can be stale too: a file may reach one node after the cluster has taken it from another, and has since
// moved on. So ApplyTo leaves out each change that the cluster has made and then replaced. It finds those in past,
// which is the documents from the time of Before up to current, oldest first. It returns the labels of the entries in
// which it left something out.
func (e Edit) ApplyTo(current Document, past iter.Seq2[Document, error]) (merged Document, skipped []string, err error) {
	now := current.byLabel()
	edits := slices.DeleteFunc(Diff(e.Before, e.After), func(c Change) bool { return now[c.Label].JSON == c.after.JSON })
	if len(edits) == 0 {
		return current, nil, nil
	}
	// states has the successive states of each edited entry, with "" for a time when it did not exist.
	states := map[string][]string{}
	for document, err := range past {
		if err != nil {
			return current, nil, err
		}
		then := document.byLabel()
		for _, c := range edits {
			if known, state := states[c.Label], then[c.Label].JSON; known == nil || known[len(known)-1] != state {
				states[c.Label] = append(known, strings.Clone(state)) // a copy, which does not keep the document in memory
			}
		}
	}

	var added []Entry
	for _, c := range edits {
		var history []*Value
		for _, state := range states[c.Label] {
			history = append(history, Entry{JSON: state}.Value())
		}
		m := merger{gap: e.Gap}
		entry, existed := now[c.Label]
		v := m.merge(c.before.Value(), c.after.Value(), entry.Value(), history)
		if m.skipped {
			skipped = append(skipped, c.Label)
		}
		if v == nil {
			delete(now, c.Label)
			continue
		}
		entry = Entry{Section: cmp.Or(c.after.Section, c.before.Section), Label: c.Label, JSON: string(v.appendJSON(nil))}
		if now[c.Label] = entry; !existed {
			added = append(added, entry)
		}
	}
	var entries []Entry
	for _, old := range current.entries {
		if entry, kept := now[old.Label]; kept {
			entries = append(entries, entry)
		}
	}
	return sorted(append(entries, added...)), skipped, nil
}

// merger merges one entry, and notes whether it left a change out.
type merger struct{ gap, skipped bool }

// merge returns what the current value becomes, if the file's value went from before to after.
func (m *merger) merge(before, after, current *Value, history []*Value) *Value {
	switch {
	case equal(before, after) || equal(after, current):
		return current
	case before.isSet() && after.isSet() && current.isSet() && (m.gap && len(after.texts()) > 0 || !equal(before, current) || !isConstant(history, current)):
		return m.mergeSets(before, after, current, history)
	case after == nil:
		return m.unless(wasRemoved(history), nil, current)
	case after.Keys != nil && current == nil:
		// The entry or section has been removed, and an edit within it must not bring it back.
		return m.unless(m.gap || before != nil || !isConstant(history, nil), after, nil)
	case after.Keys != nil && current.Keys != nil:
		merged := &Value{Keys: map[string]*Value{}}
		for _, key := range KeysOf(after, current) {
			var ofKey []*Value
			for _, v := range history {
				ofKey = append(ofKey, v.at(key))
			}
			if v := m.merge(before.at(key), after.at(key), current.at(key), ofKey); v != nil {
				merged.Keys[key] = v
			}
		}
		return merged
	}
	// A list of entries is replaced as a whole, which would undo any other change to it.
	undoes := (after.Items != nil || m.gap) && !equal(before, current) || m.gap && before == nil
	return m.unless(undoes || slices.ContainsFunc(history, func(v *Value) bool { return equal(v, after) }), after, current)
}

func (m *merger) unless(stale bool, edited, current *Value) *Value {
	if stale {
		m.skipped = true
		return current
	}
	return edited
}

// mergeSets adds and removes the items that the file has added and removed.
func (m *merger) mergeSets(before, after, current *Value, history []*Value) *Value {
	// known has the items that the list has ever had, and lost those that it has lost at some time.
	var known, lost, previous []string
	for _, v := range history {
		known, lost = append(known, without(v.texts(), previous)...), append(lost, without(previous, v.texts())...)
		previous = v.texts()
	}
	additions := without(without(after.texts(), before.texts()), current.texts())
	removals := without(without(before.texts(), after.texts()), without(before.texts(), current.texts()))
	fresh, dropped := without(additions, known), without(removals, lost)
	if m.gap {
		fresh = nil
	}
	m.skipped = m.skipped || len(fresh) < len(additions) || len(dropped) < len(removals)
	texts := append(without(current.texts(), dropped), fresh...)
	if len(texts) == 0 && (after == nil || current == nil) {
		return nil
	}
	merged := &Value{Items: []*Value{}}
	for _, text := range texts {
		merged.Items = append(merged.Items, &Value{Text: text})
	}
	return merged
}

func isConstant(history []*Value, v *Value) bool {
	return !slices.ContainsFunc(history, func(then *Value) bool { return !equal(then, v) })
}

// wasRemoved reports whether a value that existed ceased to exist.
func wasRemoved(history []*Value) bool {
	first := slices.IndexFunc(history, func(v *Value) bool { return v != nil })
	return first >= 0 && slices.Contains(history[first:], nil)
}
