package testldap

import (
	"strings"

	"github.com/go-ldap/ldap/v3"
)

func (*Server) UserDN(name string) string  { return "uid=" + ldap.EscapeDN(name) + "," + UserBase }
func (*Server) GroupDN(name string) string { return "cn=" + ldap.EscapeDN(name) + "," + GroupBase }

// Add adds an entry. Each attribute is written as "name: value".
func (s *Server) Add(dn string, attributes ...string) {
	s.t.Helper()
	values := map[string][]string{}
	for _, line := range attributes {
		name, value, _ := strings.Cut(line, ": ")
		values[name] = append(values[name], value)
	}
	request := ldap.NewAddRequest(dn, nil)
	for name, list := range values {
		request.Attribute(name, list)
	}
	s.check(s.root.Add(request))
}

// AddUser adds a person, with any further attributes.
func (s *Server) AddUser(name, password string, attributes ...string) {
	s.t.Helper()
	s.Add(s.UserDN(name), append([]string{
		"objectClass: inetOrgPerson", "objectClass: extensibleObject", "uid: " + name, "cn: " + name, "sn: " + name, "userPassword: " + password,
	}, attributes...)...)
}

// AddGroup adds a groupOfNames with the DNs of its members. Such a group cannot be empty, so it also has Suffix.
func (s *Server) AddGroup(name string, members ...string) {
	s.t.Helper()
	attributes := []string{"objectClass: groupOfNames", "member: " + Suffix}
	for _, dn := range members {
		attributes = append(attributes, "member: "+dn)
	}
	s.Add(s.GroupDN(name), attributes...)
}

func (s *Server) AddMember(group, dn string) {
	s.t.Helper()
	request := ldap.NewModifyRequest(s.GroupDN(group), nil)
	request.Add("member", []string{dn})
	s.check(s.root.Modify(request))
}

func (s *Server) RemoveMember(group, dn string) {
	s.t.Helper()
	request := ldap.NewModifyRequest(s.GroupDN(group), nil)
	request.Delete("member", []string{dn})
	s.check(s.root.Modify(request))
}

// Set replaces the values of an attribute, such as userPassword.
func (s *Server) Set(dn, attribute string, values ...string) {
	s.t.Helper()
	request := ldap.NewModifyRequest(dn, nil)
	request.Replace(attribute, values)
	s.check(s.root.Modify(request))
}

func (s *Server) Delete(dn string) {
	s.t.Helper()
	s.check(s.root.Del(ldap.NewDelRequest(dn, nil)))
}
