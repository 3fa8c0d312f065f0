package directory

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-ldap/ldap/v3"

	"github.com/keelmq/keelmq/internal/auth"
)

// Settings says where a directory is, and how it lists users and groups. An empty or zero field has its default.
type Settings struct {
	// Servers are tried in order.
	Servers []Server
	// CAFile holds the authorities of the servers' certificates. The default is the system's.
	CAFile string
	// Cleartext leaves out StartTLS on ldap:// servers.
	Cleartext bool
	// BindDN is the account that searches. Without it, searches are anonymous.
	BindDN, BindPasswordFile string

	Users Search
	// NameAttribute holds a user's name. The default is the first attribute that Users.Filter compares with the name.
	NameAttribute string

	// Groups is not searched if its Base is empty, or if it has no Filter and GroupAttribute is set.
	Groups             Search
	GroupNameAttribute string
	// GroupAttribute is an attribute of a user that lists groups, by DN or by name.
	GroupAttribute string
	// NestedFilter finds the groups that contain a group.
	NestedFilter Filter
	// GroupMap, if not empty, lists the only groups of the directory that count.
	GroupMap []Mapping
	// DefaultGroups are given to every user.
	DefaultGroups []string

	// Timeout is how long one server may take over one login.
	Timeout time.Duration
	// CacheTime is how long an answer is trusted.
	CacheTime time.Duration
	// Grace is how much longer an open connection lasts while no server answers.
	Grace time.Duration
}

// Search is a part of the directory and a filter for its entries.
type Search struct {
	Base   string
	Filter Filter
	// OneLevel leaves out the entries that are not directly below Base.
	OneLevel bool
}

// Mapping gives the members of the directory's group From, a name or a DN, the broker's groups To.
type Mapping struct {
	From string
	To   []string
}

const (
	defaultUserFilter  Filter = "(uid=%user%)"
	defaultGroupFilter Filter = "(|(member=%dn%)(uniqueMember=%dn%)(memberUid=%user%))"
)

func (s Settings) withDefaults() Settings {
	s.Users.Filter = cmp.Or(s.Users.Filter, defaultUserFilter)
	s.NameAttribute = cmp.Or(s.NameAttribute, s.Users.Filter.nameAttribute())
	if s.Groups.Base != "" && s.GroupAttribute == "" {
		s.Groups.Filter = cmp.Or(s.Groups.Filter, defaultGroupFilter)
	}
	s.GroupNameAttribute = cmp.Or(s.GroupNameAttribute, "cn")
	s.Timeout, s.CacheTime, s.Grace = cmp.Or(s.Timeout, 3*time.Second), cmp.Or(s.CacheTime, time.Minute), cmp.Or(s.Grace, 15*time.Minute)
	return s
}

// Check says what is wrong with the settings, in the words of the configuration file. It reads no file.
func (s Settings) Check() error {
	s = s.withDefaults()
	for _, rule := range []struct {
		broken bool
		text   string
	}{
		{len(s.Servers) == 0, "servers is missing: give one like ldaps://ldap.example.com"},
		{s.Users.Base == "", "user-base is missing: give the DN below which the users are, such as ou=people,dc=example,dc=com"},
		{(s.BindDN == "") != (s.BindPasswordFile == ""), "give bind-dn and bind-password-file together, or neither for anonymous searches"},
		{!s.Users.Filter.has(userMark), "user-filter needs %user%, which stands for the name that a client gives"},
		{s.Users.Filter.has(dnMark), "user-filter cannot have %dn%, which is known only once the user is found"},
		{s.NameAttribute == "", "name-attribute is missing: give the attribute that holds a user's name, such as uid"},
		{s.Groups.Base == "" && s.Groups.Filter+s.NestedFilter != "", "group-base is missing: give the DN below which the groups are"},
		{s.Groups.Base == "" && s.GroupAttribute == "" && len(s.DefaultGroups) == 0, "the users would have no rights: give group-base or default-groups"},
		{s.Groups.Filter != "" && !s.Groups.Filter.has(userMark) && !s.Groups.Filter.has(dnMark), "group-filter needs %dn% or %user%, or every user would be in every group"},
		{s.NestedFilter != "" && (!s.NestedFilter.has(dnMark) || s.NestedFilter.has(userMark)), "nested-filter needs %dn%, which stands for a group, and cannot have %user%"},
		{s.Groups.Base == "" && s.GroupAttribute != "" && len(s.GroupMap) == 0 && strings.EqualFold(s.GroupAttribute, "memberOf"), "group-base is missing: only the groups below it count"},
	} {
		if rule.broken {
			return errors.New(rule.text)
		}
	}
	return nil
}

// CheckFiles says why this machine cannot use the files that the settings name.
func (s Settings) CheckFiles() error {
	_, _, err := s.readFiles()
	return err
}

func (s Settings) readFiles() (trust *tls.Config, bindPassword string, err error) {
	trust = &tls.Config{MinVersion: tls.VersionTLS12}
	if s.CAFile != "" {
		if trust.RootCAs, err = auth.ReadAuthorities("ldap.ca", s.CAFile); err != nil {
			return nil, "", err
		}
	}
	if s.BindPasswordFile == "" {
		return trust, "", nil
	}
	bindPassword, err = auth.ReadPassword("ldap.bind-password-file", s.BindPasswordFile)
	switch {
	case err != nil:
	case bindPassword == "":
		err = fmt.Errorf("ldap.bind-password-file: %s is empty", s.BindPasswordFile)
	case strings.Contains(bindPassword, "\x00"):
		err = fmt.Errorf("ldap.bind-password-file: %s is not plain text, and may be UTF-16: save it as UTF-8", s.BindPasswordFile)
	}
	return trust, bindPassword, err
}

// Server is ldaps://HOST:PORT or ldap://HOST:PORT.
type Server string

// ParseServer reads a URL, and fills in the scheme's port. Its errors do not quote the text, which may hold a password.
func ParseServer(text string) (Server, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "ldap" && u.Scheme != "ldaps" || u.Hostname() == "" {
		return "", errors.New("a server is a URL such as ldaps://ldap.example.com, or ldap://ldap.example.com for StartTLS")
	}
	if u.User != nil || strings.Trim(u.Path, "/") != "" || u.RawQuery+u.Fragment != "" {
		return "", errors.New("a server's URL has only a host and a port: give the rest as user-base, bind-dn and bind-password-file")
	}
	port := cmp.Or(u.Port(), map[string]string{"ldap": ldap.DefaultLdapPort, "ldaps": ldap.DefaultLdapsPort}[u.Scheme])
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return "", errors.New("a server's port must be from 1 to 65535")
	}
	return Server(u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), port)), nil
}

// Plain reports whether a connection starts without TLS.
func (s Server) Plain() bool { return strings.HasPrefix(string(s), "ldap://") }

func (s Server) address() string {
	_, address, _ := strings.Cut(string(s), "://")
	return address
}

// CheckDN says why a text is not a distinguished name.
func CheckDN(text string) error {
	if _, err := ldap.ParseDN(text); err != nil {
		return fmt.Errorf("%.100q is not a DN such as ou=people,dc=example,dc=com: in YAML's [] or {}, put a DN in quotes", text)
	}
	return nil
}
