package server

import (
	"context"
	"errors"
	"reflect"

	ldap "github.com/keelmq/keelmq/internal/auth/directory"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/model"
)

// addDirectory gives an access its LDAP directory. While the section is unchanged that is old's, with its cache and
// its connections. A file that cannot be read is an error, and the directory then refuses logins until it can.
func (s *Server) addDirectory(a, old *access) (err error) {
	if a.settings.LDAP == nil {
		return nil
	}
	settings := a.settings.LDAP.Settings()
	if old != nil && old.directory != nil && reflect.DeepEqual(settings, old.settings.LDAP.Settings()) {
		a.directory = old.directory
	} else {
		a.directory, err = ldap.New(settings, memory.DirectoryCacheBytes(s.memory.MemoryBytes), s.memory.AddForSocket, s.logger), settings.CheckFiles()
	}
	a.accounts.Directory = a.directory
	return err
}

// watchDirectory is for an access that is in use, and not only being tried out.
func (a *access) watchDirectory() {
	if a.directory != nil {
		a.directory.Watch()
	}
}

func (a *access) retireDirectory(kept *access) {
	if a != nil && a.directory != nil && (kept == nil || kept.directory != a.directory) {
		a.directory.Close()
	}
}

// cutShort reports whether a login has failed because a change of settings closed the directory that was checking it.
func (s *Server) cutShort(a *access, err error) bool {
	_, unchecked := errors.AsType[model.UncheckedLoginError](err)
	return unchecked && a.directory != nil && s.access.Load().directory != a.directory
}

// recheck keeps every login while there are no users.
func (s *Server) recheck(ctx context.Context, who model.Principal) (model.Principal, error) {
	accounts := s.access.Load().accounts
	if accounts == nil {
		return who, nil
	}
	return accounts.Recheck(ctx, who)
}

func (s *Server) directoryStatus() *ldap.Status {
	if d := s.access.Load().directory; d != nil {
		return new(d.Status())
	}
	return nil
}
