// Package signin keeps the sessions of the people who have signed in to the console.
//
// Sessions are in the memory of every node, and not in the log. So a sign-in and a sign-out work without a leader,
// on a full disk and in any data format, and no backup can bring a session back. A node tells the others of each
// change at once. It also compares a session with theirs every few seconds while that session is in use, which
// mends whatever it or they have missed.
package signin

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/keelmq/keelmq/internal/model"
)

// Store is one node's copy of the sessions. Any goroutine may use it.
type Store struct {
	tell   Tell
	logger *slog.Logger
	// updates lets one request at a time compare or renew a session. The others wait for its outcome.
	updates singleflight.Group
	// searches is a semaphore for asking about a cookie that this node does not know, which anyone can cause.
	searches chan struct{}

	mu sync.Mutex
	table
}

// Tell sends a message to Answer on each other node that is in touch, and returns the answers that came before ctx ended.
type Tell func(ctx context.Context, message []byte) [][]byte

// Renew asks a login's source whether the login still stands. Its result is kept even with a
// model.UncheckedLoginError. Any other error ends the session.
type Renew func(context.Context, Login) (Login, error)

// Login is what a session stands for.
type Login struct {
	Who model.Principal `json:"who"`
	// Subject and RefreshToken are an OpenID Connect provider's.
	Subject      string `json:"subject,omitempty"`
	RefreshToken string `json:"refreshToken,omitempty"`
	// RenewAt is when the login's source must be asked again. Zero means never.
	RenewAt time.Time `json:"renewAt,omitzero"`
}

const (
	maxAge = 12 * time.Hour
	// maxIdle passes only if no console is open, since an open one asks for figures all the time.
	maxIdle       = time.Hour
	comparePeriod = 5 * time.Second
	tellTimeout   = 2 * time.Second
	renewTimeout  = 10 * time.Second
	maxSearches   = 4
)

// ErrEnded is the error for a cookie that stands for no session.
var ErrEnded = errors.New("the session has ended: sign in again")

// New returns a store without sessions. It holds up to maxBytes, and tells charge of each change in its size.
func New(tell Tell, maxBytes int, charge func(bytes int), logger *slog.Logger) *Store {
	return &Store{
		tell: tell, logger: logger, searches: make(chan struct{}, maxSearches),
		table: table{sessions: map[string]*session{}, maxBytes: maxBytes, charge: charge},
	}
}

// keyOf keeps cookies themselves out of the nodes' memory and messages.
func keyOf(cookie string) string {
	sum := sha256.Sum256([]byte(cookie))
	return hex.EncodeToString(sum[:])
}

// Begin starts a session, and returns the value of its cookie.
func (s *Store) Begin(ctx context.Context, login Login) (cookie string) {
	cookie, now := rand.Text(), time.Now()
	s.share(ctx, s.merge(session{Key: keyOf(cookie), Login: login, Ends: now.Add(maxAge), Used: now}))
	return cookie
}

// Use returns the user of a session. The error is ErrEnded, a model.UncheckedLoginError, or one from renew.
func (s *Store) Use(ctx context.Context, cookie string, renew Renew) (model.Principal, error) {
	key, now := keyOf(cookie), time.Now()
	found := s.get(key)
	if !found.Ended && (now.Sub(found.compared) >= comparePeriod || found.needsRenewal(now)) {
		// Other requests may wait for this update, and a renewal must not be cut off between the provider and the store.
		_, err, _ := s.updates.Do(key, func() (any, error) { return nil, s.update(context.WithoutCancel(ctx), key, renew) })
		if err != nil {
			return model.Principal{}, err
		}
		found, now = s.get(key), time.Now()
	}
	switch expires := found.Who.Expires; {
	case !found.exists() || found.Ended:
		return model.Principal{}, ErrEnded
	case expires.IsZero() || now.Before(expires):
		return found.Who, nil
	case found.RefreshToken != "":
		return model.Principal{}, model.UncheckedLoginError{Text: "the session could not be renewed, because the OpenID Connect provider does not answer"}
	}
	return model.Principal{}, ErrEnded
}

func (s *Store) update(ctx context.Context, key string, renew Renew) error {
	// Compare first, since another node may have renewed the login, and a refresh token may work only once.
	found, err := s.compare(ctx, key)
	if err != nil || !found.needsRenewal(time.Now()) {
		return err
	}
	renewing, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	login, err := renew(renewing, found.Login)
	if _, unchecked := errors.AsType[model.UncheckedLoginError](err); err != nil && !unchecked {
		s.share(ctx, s.merge(found.ended()))
		return err
	}
	if err == nil || login.RefreshToken != found.RefreshToken {
		found.Login, found.Renewals = login, found.Renewals+1
		s.share(ctx, s.merge(found))
	}
	if err != nil && !found.Who.Expires.IsZero() {
		// The login holds until it expires. Do not ask a provider that is down at each request.
		s.change(key, func(kept *session) { kept.retryAt = time.Now().Add(comparePeriod) })
		return nil
	}
	return err
}

// compare brings this node and the others to the same view of a session, and notes that it is in use.
func (s *Store) compare(ctx context.Context, key string) (session, error) {
	s.change(key, func(kept *session) { kept.Used = time.Now() })
	found := s.get(key)
	if !found.exists() {
		select {
		case s.searches <- struct{}{}:
			defer func() { <-s.searches }()
		case <-time.After(tellTimeout):
			return found, model.UncheckedLoginError{Text: "the session could not be checked in time: try again"}
		}
	}
	s.share(ctx, found)
	return s.get(key), nil
}

// End ends a session on every node. Its error is a model.UncheckedLoginError.
func (s *Store) End(ctx context.Context, cookie string) (err error) {
	ctx = context.WithoutCancel(ctx)
	found := s.get(keyOf(cookie))
	if !found.exists() {
		found, err = s.compare(ctx, found.Key)
	}
	if found.exists() {
		s.share(ctx, s.merge(found.ended()))
	}
	return err
}

// EndIf ends the sessions of users who may no longer log in, so that they stay ended if such a user is put back. Each
// node calls it for itself.
func (s *Store) EndIf(removed func(*model.Principal) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, kept := range s.sessions {
		if !kept.Ended && removed(&kept.Who) {
			s.put(kept.ended())
		}
	}
}

// share sends this node's view of a session to the others, and merges theirs.
func (s *Store) share(ctx context.Context, ours session) {
	ctx, cancel := context.WithTimeout(ctx, tellTimeout)
	defer cancel()
	message, err := json.Marshal(ours)
	if err != nil {
		s.logger.Warn("cannot tell the other nodes of a console session", "user", ours.Who.Name, "error", err)
		return
	}
	for _, answer := range s.tell(ctx, message) {
		if theirs := (session{}); json.Unmarshal(answer, &theirs) == nil && theirs.Key == ours.Key {
			s.merge(theirs)
		}
	}
	s.change(ours.Key, func(kept *session) { kept.compared = time.Now() })
}

// Answer merges another node's view of a session, and returns the outcome.
func (s *Store) Answer(message []byte) ([]byte, error) {
	var theirs session
	if err := json.Unmarshal(message, &theirs); err != nil {
		return nil, err
	}
	return json.Marshal(s.merge(theirs))
}

func (s *Store) get(key string) session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.find(key, time.Now())
}

func (s *Store) change(key string, f func(*session)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.find(key, time.Now()).exists() {
		f(s.sessions[key])
	}
}

func (s *Store) merge(other session) session {
	now := time.Now()
	s.mu.Lock()
	merged := s.find(other.Key, now).mergedWith(other)
	if merged.exists() {
		s.put(merged)
	}
	dropped, user := s.trim(now)
	s.mu.Unlock()
	if dropped > 0 {
		s.logger.Warn("there are too many console sessions, so the least used of the user who has the most were dropped", "user", user, "dropped", dropped)
	}
	return merged
}
