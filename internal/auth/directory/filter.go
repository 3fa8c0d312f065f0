package directory

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/go-ldap/ldap/v3"
)

// Filter is an LDAP search filter, in which userMark stands for a user's name and dnMark for an entry's DN.
type Filter string

const (
	userMark = "%user%"
	dnMark   = "%dn%"
)

var (
	foreignMark = regexp.MustCompile(`\{\d\}|=%[sun]\)|%\w+%`)
	// layout is the space between the parts of a filter that is written on several lines.
	layout          = regexp.MustCompile(`(\([&|!]|\))\s+([()])`)
	markInAttribute = regexp.MustCompile(`\([^()=]*%(user|dn)%`)
	comparesName    = regexp.MustCompile(`\(([\w.-]+)(?::[\w.:]*)?=[^()]*%user%`)
)

// ParseFilter reads a filter, with or without its outer parentheses.
func ParseFilter(text string) (Filter, error) {
	if text = strings.TrimSpace(text); !strings.HasPrefix(text, "(") {
		text = "(" + text + ")"
	}
	for layout.MatchString(text) {
		text = layout.ReplaceAllString(text, "$1$2")
	}
	f := Filter(text)
	sample := f.fill("name", "cn=name")
	if mark := foreignMark.FindString(sample); mark != "" {
		return "", fmt.Errorf("the filter has %s: write %s for a user's name, and %s for a DN", strings.Trim(mark, "=)"), userMark, dnMark)
	}
	if _, err := ldap.CompileFilter(sample); err != nil || markInAttribute.MatchString(text) {
		return "", fmt.Errorf("%.200q is not an LDAP filter such as (&(objectClass=person)(uid=%s))", text, userMark)
	}
	return f, nil
}

func (f Filter) has(mark string) bool { return strings.Contains(string(f), mark) }

// fill escapes the values, and replaces both marks in one pass, so that a value can add nothing to the filter.
func (f Filter) fill(user, dn string) string {
	return strings.NewReplacer(userMark, ldap.EscapeFilter(user), dnMark, ldap.EscapeFilter(dn)).Replace(string(f))
}

// named matches the users of f whose attribute has a name. That need not be a name with which they log in.
func (f Filter) named(attribute, name string) string {
	anyUser := strings.ReplaceAll(string(f), userMark, "*")
	return fmt.Sprintf("(&(%s=%s)(|%s%s))", attribute, ldap.EscapeFilter(name), f.fill(name, ""), anyUser)
}

// nameAttribute returns the first attribute that f compares with a user's name, or "".
func (f Filter) nameAttribute() string {
	if m := comparesName.FindStringSubmatch(string(f)); m != nil {
		return m[1]
	}
	return ""
}
