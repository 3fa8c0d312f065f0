package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/auth"
)

// Right is a Destination in a group, where a segment may stand for the user's name or the client's id.
type Right Destination

func (r *Right) UnmarshalText(text []byte) error {
	if err := (*Destination)(r).UnmarshalText(text); err != nil {
		return err
	}
	anchored := false
	for segment := range strings.SplitSeq(r.Name, ".") {
		switch {
		case segment == auth.ClientIDSegment && !anchored:
			return fmt.Errorf("a client chooses its own id, so %s would let it reach other names: put a fixed segment before %s", quote(r.Name), segment)
		case segment == "%u" || segment == "%c", segment != auth.UserSegment && segment != auth.ClientIDSegment &&
			(strings.Contains(segment, auth.UserSegment) || strings.Contains(segment, auth.ClientIDSegment)):
			return fmt.Errorf("in %s, write %s or %s alone between dots, as in topic://devices.%[2]s.>", quote(r.Name), auth.UserSegment, auth.ClientIDSegment)
		}
		anchored = anchored || segment != "*"
	}
	return nil
}

// trustsClientID reports whether the client's id alone decides what the right covers.
func (r Right) trustsClientID() bool {
	segments := strings.Split(r.Name, ".")
	return slices.Contains(segments, auth.ClientIDSegment) && !slices.Contains(segments, auth.UserSegment)
}

// ClientIDs is an auth.ClientIDs.
type ClientIDs string

func (ids *ClientIDs) UnmarshalText(text []byte) error {
	if *ids = ClientIDs(text); len(text) == 0 || strings.Contains(strings.TrimSuffix(string(text), "*"), "*") {
		return fmt.Errorf(`%s is neither a client id nor the start of one followed by *, such as "sensor-*"`, quote(string(text)))
	}
	return nil
}

// checkClientIDs refuses rights by which one user could reach another's destinations, simply by choosing the other's client id.
func (c *Config) checkClientIDs(groups map[Name]*Group) error {
	trusting := map[Name]bool{}
	for name, g := range groups {
		trusting[name] = slices.ContainsFunc(slices.Concat(g.Monitor, g.Browse, g.Read, g.Write, g.Admin), Right.trustsClientID)
	}
	var holders []*User
	for i, u := range c.Users {
		if slices.ContainsFunc(u.Groups, func(name Name) bool { return trusting[name] }) {
			holders = append(holders, &c.Users[i])
		}
	}
	if bool(c.Anonymous) && trusting[auth.Anonymous] && len(holders) > 0 {
		return fmt.Errorf("%s: groups: a client chooses its own id, so an anonymous client could take the destinations of the user %s: add %s to the right with %s",
			groups[auth.Anonymous].Place, quote(string(holders[0].Name)), auth.UserSegment, auth.ClientIDSegment)
	}
	if i := slices.IndexFunc(holders, func(u *User) bool { return u.ClientIDs == "" }); i >= 0 && len(holders) > 1 {
		return fmt.Errorf("%s: users: a client chooses its own id, so %s could take the destinations of another user who has a right with %s: "+
			"put %s in that right, or give each such user its client-ids", holders[i].Place, quote(string(holders[i].Name)), auth.ClientIDSegment, auth.UserSegment)
	}
	return nil
}
