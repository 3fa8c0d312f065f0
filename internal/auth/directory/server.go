package directory

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

const (
	// A server that is down is probed each downInterval. One that is up is probed each upInterval, which also replaces
	// its idle connections before a firewall forgets them.
	downInterval = time.Second
	upInterval   = 30 * time.Second
	// refusedInterval is how long a refused bind password is not tried again. Directories lock an account that keeps failing.
	refusedInterval = 5 * time.Minute
)

// A server is one of the directory's servers, with its idle connections. Logins skip it from its first failure until
// a probe succeeds, so only the logins that were under way wait for a server that has stopped answering.
type server struct {
	url      Server
	settings *Settings
	logger   *slog.Logger
	// failed wakes the goroutine that probes.
	failed chan struct{}

	mu   sync.Mutex
	idle []*connection
	// problem is nil while the server is up.
	problem error
	refused struct {
		password string
		until    time.Time
		err      error
	}
}

func (s *server) up() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.problem == nil
}

func (s *server) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, s.settings.Timeout, fmt.Errorf("no answer within %v", s.settings.Timeout))
}

// ask runs an exchange, which it may repeat. ctx ends only when the directory is closed.
func (s *server) ask(ctx context.Context, exchange func(*connection) error) (err error) {
	limited, cancel := s.withTimeout(ctx)
	defer cancel()
	answered := false
	try := func(c *connection) {
		err = c.within(limited, exchange)
		if answered = err == nil || errors.Is(err, errRefused) || isAnswer(err); answered {
			s.keep(c)
		} else {
			c.close()
		}
	}
	if c := s.takeIdle(); c != nil {
		try(c)
	}
	// The server may have closed the idle connection, and still take a new one.
	if !answered && (err == nil || limited.Err() == nil) {
		var c *connection
		if c, err = s.connect(limited); err == nil {
			try(c)
		}
	}
	if !answered && ctx.Err() == nil {
		s.report(err)
		select {
		case s.failed <- struct{}{}:
		default:
		}
	}
	return err
}

// connect reads the files each time, so that a new password or authority needs no other step.
func (s *server) connect(ctx context.Context) (*connection, error) {
	trust, password, err := s.settings.readFiles()
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	refused := s.refused
	s.mu.Unlock()
	if password == refused.password && time.Now().Before(refused.until) {
		return nil, refused.err
	}
	c, err := dial(ctx, s.settings, s.url, trust, password)
	if errors.Is(err, errBindRefused) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.refused.password, s.refused.until, s.refused.err = password, time.Now().Add(refusedInterval), err
	}
	return c, err
}

func (s *server) takeIdle() (c *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.idle) - 1; last >= 0 {
		c, s.idle = s.idle[last], s.idle[:last]
	}
	return c
}

func (s *server) keep(c *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = append(s.idle, c)
}

func (s *server) closeIdle() {
	s.mu.Lock()
	idle := s.idle
	s.idle = nil
	s.mu.Unlock()
	for _, c := range idle {
		c.close()
	}
}

// report records the server's state, and logs a change.
func (s *server) report(problem error) {
	s.mu.Lock()
	before := s.problem
	s.problem = problem
	s.mu.Unlock()
	switch {
	case problem == nil && before != nil:
		s.logger.Info("an LDAP server answers again", "server", s.url)
	case problem != nil && (before == nil || errors.Is(problem, errBindRefused) != errors.Is(before, errBindRefused)):
		s.logger.Error("cannot use an LDAP server", "server", s.url, "error", problem)
	}
}

// watch probes the server until ctx ends.
func (s *server) watch(ctx context.Context) {
	for {
		problem := s.probe(ctx)
		if ctx.Err() != nil {
			return
		}
		s.report(problem)
		interval, failed := upInterval, s.failed
		if problem != nil {
			interval, failed = downInterval, nil
		}
		select {
		case <-time.After(interval):
		case <-failed:
		case <-ctx.Done():
			return
		}
	}
}

func (s *server) probe(ctx context.Context) error {
	ctx, cancel := s.withTimeout(ctx)
	defer cancel()
	s.closeIdle()
	c, err := s.connect(ctx)
	if err != nil {
		return err
	}
	defer c.close()
	return c.within(ctx, func(c *connection) error {
		return errors.Join(c.checkBase("user-base", s.settings.Users.Base), c.checkBase("group-base", s.settings.Groups.Base))
	})
}
