package auth

import (
	"strings"

	"github.com/keelmq/keelmq/internal/model"
)

// rights is a group's patterns for each action.
type rights [model.Admin + 1]struct{ queues, topics patterns }

func newRights(g Group) *rights {
	r := new(rights)
	for action, granted := range map[model.Action][]model.Destination{model.Read: g.Read, model.Write: g.Write, model.Admin: g.Admin} {
		for _, d := range granted {
			r.of(action, d).add(d.Name)
		}
	}
	return r
}

func (r *rights) of(action model.Action, d model.Destination) *patterns {
	if d.IsQueue() {
		return &r[action].queues
	}
	return &r[action].topics
}

// patterns is a tree with a level for each segment, so that a check costs no
// more with ten thousand patterns than with one. It agrees with model.Covers.
type patterns struct {
	words map[string]*patterns
	star  *patterns
	// end is set if a pattern ends here, and rest if one goes on with ">".
	end, rest bool
}

func (p *patterns) add(pattern string) {
	for segment := range strings.SplitSeq(pattern, ".") {
		switch segment {
		case ">":
			p.rest = true
			return
		case "*":
			if p.star == nil {
				p.star = new(patterns)
			}
			p = p.star
		default:
			if p.words == nil {
				p.words = map[string]*patterns{}
			}
			if p.words[segment] == nil {
				p.words[segment] = new(patterns)
			}
			p = p.words[segment]
		}
	}
	p.end = true
}

func (p *patterns) covers(name string) bool {
	if p.rest {
		return true
	}
	segment, name, more := strings.Cut(name, ".")
	if segment == ">" {
		return false
	}
	for _, next := range [...]*patterns{p.words[segment], p.star} {
		if next != nil && (more && next.covers(name) || !more && (next.end || next.rest)) {
			return true
		}
	}
	return false
}
