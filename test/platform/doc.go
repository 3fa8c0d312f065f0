// Package platform tests a platform team's ordinary work on a running cluster: real processes with TLS, a Spring
// application, an LDAP directory, and only the commands in the manual. It needs the build tag interop.
package platform
