package server

import (
	"context"
	"reflect"
	"sync"

	"github.com/keelmq/keelmq/internal/auth"
	"github.com/keelmq/keelmq/internal/auth/oidc"
	"github.com/keelmq/keelmq/internal/model"
)

// openProvider keeps the provider of old, with its keys, while the oidc section stays the same. old may be nil.
func (s *Server) openProvider(a, old *access) (err error) {
	switch section := a.settings.OIDC; {
	case section == nil:
		return nil
	case old != nil && old.provider != nil && reflect.DeepEqual(old.settings.OIDC.Settings(), section.Settings()):
		a.provider, err = old.provider, old.provider.CheckFiles()
	default:
		a.provider, err = oidc.Open(section.Settings(), s.logger)
	}
	a.accounts.Tokens = a.provider
	return err
}

// startAccess does what must wait until an access is in force, and not only being tried out.
func (s *Server) startAccess(a *access) {
	if a.provider != nil {
		a.provider.Start()
	}
	s.sessions.EndIf(func(who *model.Principal) bool { return a.accounts == nil || a.accounts.Admits(who) != nil })
}

func (s *Server) accounts() *auth.Accounts { return s.access.Load().accounts }

func (s *Server) takesTokens() bool { return s.access.Load().provider != nil }

// tellMembers passes a note about a console session to the other nodes that are in touch, and returns their answers.
// A node that misses the note catches up when the session is next used.
func (s *Server) tellMembers(ctx context.Context, note []byte) (answers [][]byte) {
	status := s.node.ClusterStatus()
	all := make([][]byte, len(status.Members))
	var asking sync.WaitGroup
	for i, m := range status.Members {
		if m.ID != status.ID && m.Connected {
			asking.Go(func() {
				s.node.Guard(func() { all[i], _ = s.node.Share(ctx, m.Address, note) }) // an error leaves no answer
			})
		}
	}
	asking.Wait()
	for _, answer := range all {
		if answer != nil {
			answers = append(answers, answer)
		}
	}
	return answers
}
