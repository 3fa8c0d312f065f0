package oidc

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode"

	"github.com/keelmq/keelmq/internal/model"
)

// claims is what a token says.
type claims map[string]json.RawMessage

// find returns a claim, or nil. A dot leads into an object, as in Keycloak's realm_access.roles, unless it is part of
// a name, as in Auth0's https://example.com/groups.
func (c claims) find(path string) json.RawMessage {
	if value, ok := c[path]; ok && string(value) != "null" {
		return value
	}
	for i, r := range path {
		var inner claims
		if r == '.' && json.Unmarshal(c[path[:i]], &inner) == nil {
			if value := inner.find(path[i+1:]); value != nil {
				return value
			}
		}
	}
	return nil
}

func (c claims) text(path string) (text string) {
	_ = json.Unmarshal(c.find(path), &text) // a claim that is absent or no string counts as empty
	return text
}

func (c claims) user(paths []string) (string, error) {
	for _, path := range paths {
		switch name := c.text(path); {
		case name == "":
		case len(name) > model.MaxNameBytes || strings.ContainsFunc(name, unicode.IsControl):
			return "", fmt.Errorf("the token's claim %q is no user name: it is too long, or has control characters", path)
		case path == "email" && strings.Trim(string(c["email_verified"]), `"`) == "false":
			return "", fmt.Errorf("the provider has not verified the email address %.64q", name)
		default:
			return name, nil
		}
	}
	return "", fmt.Errorf("the token has no claim %s to name its user: see oidc.user-claim", strings.Join(paths, " or "))
}

// groups reads a list, or a single name. Its error continues a sentence about the token.
func (c claims) groups(path string) (names []string, err error) {
	switch value, one := c.find(path), c.text(path); {
	case value == nil && c.find("_claim_names."+path) != nil:
		return nil, fmt.Errorf("has only a link in place of the claim %q, since the user has too many groups: have the provider list only the broker's", path)
	case value == nil:
		return nil, fmt.Errorf("has no claim %q: have the provider add it, or see oidc.groups-claim", path)
	case path == "scope" && one != "", path == "scp" && one != "":
		// Only scopes are split, or a member of "Former admins" would be one of "admins".
		return strings.Fields(one), nil
	case one != "":
		return []string{one}, nil
	case json.Unmarshal(value, &names) != nil:
		return nil, fmt.Errorf("has a claim %q that is not a list of names", path)
	}
	return names, nil
}
