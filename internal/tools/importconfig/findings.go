package importconfig

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/keelmq/keelmq/internal/tools/importconfig/schema"
)

// findings is all that the import has to tell the user.
type findings struct {
	// refusals cannot be accepted.
	refusals []finding
	changes  []finding
	harmless []finding
	// guards counts the changes that have the class guards.
	guards int
	// summary holds the differences that a stock file has. They are named in one line, and stop nothing.
	summary []string
}

// place is a setting in a file.
type place struct {
	// file is empty for the XML.
	file string
	line int
	// name is what --accept takes. If it is an attribute, element is the element that has it.
	name, element string
}

type finding struct {
	place
	text string
}

func (b *bean) place() place { return place{line: b.line, name: b.kind} }

func (b *bean) placeOf(name string) place {
	at := place{line: b.line, name: name, element: b.kind}
	if p := b.property(name); p != nil {
		at.line = p.line
	}
	return at
}

// unsafeInName matches what a shell or --accept would not take as a part of one word.
var unsafeInName = regexp.MustCompile(`[^\w.+-]|^-`)

func newFinding(at place, format string, args ...any) finding {
	at.name = unsafeInName.ReplaceAllString(fmt.Sprintf("%.100s", at.name), "_")
	return finding{at, fmt.Sprintf(format, args...)}
}

// oneLine keeps text from a file from ending a line, since a finding becomes a YAML comment.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}

func (c *converter) refuse(at place, format string, args ...any) {
	c.findings.refusals = append(c.findings.refusals, newFinding(at, format, args...))
}

// change reports a setting that is not carried over. The text says what will change.
func (c *converter) change(at place, format string, args ...any) {
	c.findings.changes = append(c.findings.changes, newFinding(at, format, args...))
}

// guard is change for a setting that may have kept clients out.
func (c *converter) guard(at place, format string, args ...any) {
	c.findings.guards++
	c.change(at, format, args...)
}

func (c *converter) report(at place, r schema.Rule) {
	if r.Class == schema.Guards {
		c.guard(at, "%s", r.Why)
	} else {
		c.change(at, "%s", r.Why)
	}
}

func (c *converter) harmless(at place, format string, args ...any) {
	c.findings.harmless = append(c.findings.harmless, newFinding(at, format, args...))
}

func (c *converter) mention(clause string) {
	if !slices.Contains(c.findings.summary, clause) {
		c.findings.summary = append(c.findings.summary, clause)
	}
}

// describe returns a line for each finding, in the order of the file. Findings that differ only in their line are
// joined.
func (c *converter) describe(list []finding) (lines []string) {
	list = slices.Clone(list)
	slices.SortStableFunc(list, func(a, b finding) int { return cmp.Or(cmp.Compare(a.file, b.file), cmp.Compare(a.line, b.line)) })
	var distinct []finding
	linesOf := map[finding][]int{}
	for _, f := range list {
		line := f.line
		if f.line = 0; linesOf[f] == nil {
			distinct = append(distinct, f)
		}
		linesOf[f] = append(linesOf[f], line)
	}
	for _, f := range distinct {
		numbers, where, subject := slices.Compact(linesOf[f]), cmp.Or(f.file, c.file), f.name
		if numbers[0] > 0 {
			where += fmt.Sprintf(":%d", numbers[0])
		}
		if f.element != "" {
			subject += fmt.Sprintf(" in <%.100s>", f.element)
		}
		if len(numbers) > 1 {
			subject += fmt.Sprintf(" (%d times)", len(numbers))
		}
		lines = append(lines, oneLine(where+": "+subject+": "+f.text))
	}
	return lines
}

// maxRefusalsShown is limited because one mistake, such as a missing properties file, may cause many refusals.
const maxRefusalsShown = 20

// Stopped is the error for a file that has settings which cannot be imported as they are.
type Stopped struct {
	// Reasons has a line for each setting.
	Reasons []string
	// Accept has the names that Options.Accept lacks.
	Accept []string
	// refused is true if accepting those is not enough, and guarded if some may restrict clients.
	refused, guarded bool
}

func (s *Stopped) Error() string {
	accept := "--accept " + strings.Join(s.Accept, ",")
	if s.guarded {
		accept += " (as some may restrict clients, the broker will then have only the users and the rights that the file lists)"
	}
	switch {
	case len(s.Accept) == 0:
		return "nothing was imported: correct the settings above"
	case s.refused:
		return "nothing was imported: correct the errors above, and to go without the other settings, add " + accept
	}
	return "nothing was imported, because delivery or security would change: to go without the settings above, add " + accept
}

// verdict returns a Stopped if there is a refusal, or a change that has not been accepted.
func (c *converter) verdict() error {
	s := &Stopped{refused: len(c.findings.refusals) > 0, guarded: c.findings.guards > 0}
	for i, line := range c.describe(c.findings.refusals) {
		if i == maxRefusalsShown {
			s.Reasons = append(s.Reasons, "Further errors are not shown.")
			break
		}
		s.Reasons = append(s.Reasons, "Error: "+line)
	}
	open := slices.DeleteFunc(slices.Clone(c.findings.changes), func(f finding) bool { return slices.Contains(c.options.Accept, f.name) })
	if s.Reasons = append(s.Reasons, c.describe(open)...); len(s.Reasons) == 0 {
		return nil
	}
	for _, f := range open {
		s.Accept = append(s.Accept, f.name)
	}
	slices.Sort(s.Accept)
	s.Accept = slices.Compact(s.Accept)
	return s
}
