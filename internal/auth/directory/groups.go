package directory

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-ldap/ldap/v3"
)

const (
	// maxGroups is about ten times what Active Directory allows a user.
	maxGroups = 10_000
	// groupsPerSearch is how many groups one search for their parents names.
	groupsPerSearch = 50
)

// A group is one of the directory's.
type group struct {
	// dn is "" for a group that a user's attribute only names.
	dn string
	// names is empty for a group that is not below group-base.
	names []string
}

// groupsOf returns the names of the broker's groups that a user has, sorted.
func (s *Settings) groupsOf(c *connection, entry *ldap.Entry, name string) ([]string, error) {
	var found []group
	seen := map[string]bool{}
	add := func(g group) {
		if key := foldDN(g.dn); g.dn == "" || !seen[key] {
			seen[key], found = true, append(found, g)
		}
	}
	search := func(filter string) error {
		entries, err := c.search(s.Groups, filter, s.GroupNameAttribute)
		for _, e := range entries {
			add(group{e.DN, e.GetEqualFoldAttributeValues(s.GroupNameAttribute)})
		}
		if len(found) > maxGroups || ldap.IsErrorAnyOf(err, ldap.LDAPResultSizeLimitExceeded, ldap.LDAPResultAdminLimitExceeded) {
			return fmt.Errorf("%w: %q is in more groups than the server lists, or than %d: narrow group-base", errUnusable, entry.DN, maxGroups)
		}
		return err
	}
	if s.Groups.Filter != "" {
		if err := search(s.Groups.Filter.fill(name, entry.DN)); err != nil {
			return nil, err
		}
	}
	for _, value := range entry.GetEqualFoldAttributeValues(s.GroupAttribute) {
		add(s.listedGroup(value))
	}
	// found grows while it is read. It holds each group once, so a cycle ends.
	for next := 0; s.NestedFilter != "" && next < len(found); {
		var anyOf strings.Builder
		for end := min(next+groupsPerSearch, len(found)); next < end; next++ {
			if dn := found[next].dn; dn != "" {
				anyOf.WriteString(s.NestedFilter.fill("", dn))
			}
		}
		if anyOf.Len() > 0 {
			if err := search("(|" + anyOf.String() + ")"); err != nil {
				return nil, err
			}
		}
	}
	return s.translate(found), nil
}

// listedGroup reads a value of a user's GroupAttribute. memberOf lists groups from all over the directory, where
// anyone may have made one called "admins". So only a group below group-base counts by its name.
func (s *Settings) listedGroup(value string) group {
	dn, err := ldap.ParseDN(value)
	if err != nil || len(dn.RDNs) == 0 {
		return group{names: []string{value}}
	}
	base, err := ldap.ParseDN(s.Groups.Base)
	if err != nil || s.Groups.Base == "" || !base.AncestorOfFold(dn) || s.Groups.OneLevel && len(dn.RDNs) > len(base.RDNs)+1 {
		return group{dn: value}
	}
	return group{value, []string{firstValue(dn)}}
}

// translate turns the directory's groups into the broker's.
func (s *Settings) translate(found []group) []string {
	names := slices.Clone(s.DefaultGroups)
	has := map[string]bool{}
	for _, g := range found {
		if len(s.GroupMap) == 0 {
			names = append(names, g.names...)
			continue
		}
		has["dn "+foldDN(g.dn)] = true
		for _, name := range g.names {
			has["name "+strings.ToLower(name)] = true
		}
	}
	for _, m := range s.GroupMap {
		// A group must not match a DN by having that text as its name.
		if isDN := CheckDN(m.From) == nil; isDN && has["dn "+foldDN(m.From)] || !isDN && has["name "+strings.ToLower(m.From)] {
			names = append(names, m.To...)
		}
	}
	slices.Sort(names)
	return slices.Clip(slices.Compact(names))
}

// foldDN returns the same text for the spellings of one DN.
func foldDN(text string) string {
	if dn, err := ldap.ParseDN(text); err == nil {
		for _, rdn := range dn.RDNs {
			for _, a := range rdn.Attributes {
				a.Value = strings.ToLower(a.Value)
			}
		}
		return dn.String()
	}
	return text
}
