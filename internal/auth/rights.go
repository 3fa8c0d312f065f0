package auth

import (
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/model"
)

// In a right's pattern, these segments stand for the name of the user, and for the id of the client.
const (
	UserSegment     = "%user%"
	ClientIDSegment = "%client-id%"
)

// rights is a group's patterns for each action. A check costs no more with ten thousand patterns than with one.
type rights struct {
	fixed [model.Monitor + 1]model.NameTree[struct{}]
	// personal has the patterns that name the user or the client. Each is under its name with "*" for those segments.
	personal [model.Monitor + 1]model.NameTree[string]
	// somewhere has each action and kind of destination for which the group has a pattern.
	somewhere map[scope]bool
	powers    []model.Power
}

type scope struct {
	action model.Action
	kind   model.DestinationKind
}

// holder is who a right is checked for.
type holder struct {
	// clientID is empty if there is none, or it does not count.
	user, clientID string
	// outside is set for a user from a directory or a token. Such a user has no ClientIDs, so a client id alone
	// would reach the destinations of every other user's clients. It counts only beside the user's name.
	outside bool
}

func newRights(g Group) *rights {
	r := &rights{powers: g.Powers, somewhere: map[scope]bool{}}
	for action, granted := range map[model.Action][]model.Destination{
		model.Read: g.Read, model.Write: g.Write, model.Admin: g.Admin, model.Browse: g.Browse, model.Monitor: g.Monitor,
	} {
		for _, d := range granted {
			r.somewhere[scope{action, d.Kind}] = true
			segments := strings.Split(d.Name, ".")
			if !slices.ContainsFunc(segments, isPersonal) {
				r.fixed[action].Add(d, struct{}{})
				continue
			}
			for i := range segments {
				if isPersonal(segments[i]) {
					segments[i] = "*"
				}
			}
			r.personal[action].Add(model.Destination{Kind: d.Kind, Name: strings.Join(segments, ".")}, d.Name)
		}
	}
	return r
}

func isPersonal(segment string) bool { return segment == UserSegment || segment == ClientIDSegment }

// cover reports whether a right covers all that d's name matches, or a right that includes this one does.
func (r *rights) cover(action model.Action, d model.Destination, by holder) bool {
	for range r.fixed[action].Covering(d) {
		return true
	}
	for pattern := range r.personal[action].Covering(d) {
		if namesOwner(pattern, d.Name, by) {
			return true
		}
	}
	greater, ok := includedIn(action)
	return ok && r.cover(greater, d, by)
}

// coverSome reports whether the group allows an action on any destination of a kind.
func (r *rights) coverSome(action model.Action, kind model.DestinationKind) bool {
	greater, ok := includedIn(action)
	return r.somewhere[scope{action, kind}] || ok && r.coverSome(greater, kind)
}

// includedIn returns the next greater right that includes an action, if there is one.
func includedIn(action model.Action) (greater model.Action, ok bool) {
	if action == model.Monitor {
		return model.Browse, true
	}
	return model.Read, action == model.Browse
}

// namesOwner reports whether a name has the user and the client id in the segments where a pattern asks for them.
// It compares, and never puts either into the pattern, so neither can add a segment or a wildcard.
func namesOwner(pattern, name string, by holder) bool {
	if by.outside && !strings.Contains(pattern, UserSegment) {
		return false
	}
	for want := range strings.SplitSeq(pattern, ".") {
		var got string
		got, name, _ = strings.Cut(name, ".")
		if want == UserSegment && !isSegmentFor(got, by.user) || want == ClientIDSegment && !isSegmentFor(got, by.clientID) {
			return false
		}
	}
	return true
}

// isSegmentFor reports whether a segment spells an id. A dot in the id is a "/" in the segment, which MQTT shows as a dot again.
// No segment spells an id that has a separator or a wildcard of either syntax, so no two ids share a segment.
func isSegmentFor(segment, id string) bool {
	if id == "" || len(segment) != len(id) || strings.ContainsAny(id, "/+#*>,?") {
		return false
	}
	for i := range len(id) {
		if segment[i] != id[i] && (id[i] != '.' || segment[i] != '/') {
			return false
		}
	}
	return true
}

// ClientIDs is the client ids that count for a user's rights: one id, or all that start with what comes before a final "*".
// If it is empty, every id counts.
type ClientIDs string

func (ids ClientIDs) has(id string) bool {
	prefix, open := strings.CutSuffix(string(ids), "*")
	return ids == "" || id == prefix || open && strings.HasPrefix(id, prefix)
}
