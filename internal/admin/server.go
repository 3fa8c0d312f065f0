// Package admin is the broker's HTTP server: the API under /api/v1, the health
// checks, and the guards in front of every route, whoever registers it.
package admin

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/keelmq/keelmq/internal/access"
	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/core"
	"github.com/keelmq/keelmq/internal/engine"
	"github.com/keelmq/keelmq/internal/frontend"
	"github.com/keelmq/keelmq/watchdog"
)

// Config is what a server is told.
type Config struct {
	// Shared gives the engine, the users and the limits that the other listeners have.
	Shared *frontend.Shared
	// Watchdog is nil if it is turned off.
	Watchdog *watchdog.Watchdog
	// Hosts is the names that requests may be addressed to, besides localhost and IP addresses.
	Hosts []string
}

// Server is an http.Handler.
type Server struct {
	Config
	engine  *engine.Engine
	logger  *slog.Logger
	started time.Time
	mux     *http.ServeMux
	routes  []Route
	// waiting bounds the goroutines that a stuck core can pile up.
	waiting chan struct{}
	// reading and sending bound the messages that requests hold in memory.
	reading, sending *semaphore.Weighted
}

// Route is a handler behind the guards. By default it needs a user, and refuses
// a foreign Host and any request that another site caused.
type Route struct {
	// Pattern is an http.ServeMux pattern with a method.
	Pattern string
	// Handle returns an error only if it has written nothing. The client then gets an api.Error.
	Handle func(http.ResponseWriter, *Request) error
	// Probe needs no user and takes any Host. It must reveal next to nothing.
	Probe bool
	// Monitor takes any Origin that does not come from a browser, as monitors send one to
	// Jolokia. It must change nothing.
	Monitor bool
	// Page may be opened by a link on another site. It must change nothing.
	Page bool
}

//go:embed openapi.yaml
var openAPI []byte

const (
	maxWaitingTurns = 64
	// A request ends after these, whatever it waits for. A change may wait for room in a queue.
	readTimeout   = 20 * time.Second
	changeTimeout = 45 * time.Second
)

// New returns a server with the API and the health checks.
func New(cfg Config) *Server {
	s := &Server{
		Config: cfg, engine: cfg.Shared.Engine, logger: cfg.Shared.Logger, started: time.Now(), mux: http.NewServeMux(),
		waiting: make(chan struct{}, maxWaitingTurns),
		reading: semaphore.NewWeighted(maxBrowsers), sending: semaphore.NewWeighted(maxSendBytes),
	}
	s.Handle(s.apiRoutes()...)
	s.Handle(monitorRoutes()...)
	s.Handle(consoleRoutes()...)
	return s
}

// Handle adds routes. It must not be called once the server serves.
func (s *Server) Handle(routes ...Route) {
	for _, route := range routes {
		s.routes = append(s.routes, route)
		s.mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) { s.serve(route, w, r) })
	}
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.Shared.Authenticate != nil {
		defer dismissStranger(w)()
	}
	h := w.Header()
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
	// A page sets a policy of its own.
	h.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
	if _, pattern := s.mux.Handler(r); strings.HasPrefix(r.URL.Path, "/api/v1/") && !strings.Contains(pattern, " /api/v1/") {
		s.serve(Route{Handle: s.noSuchRoute}, w, r)
		return
	}
	s.mux.ServeHTTP(w, r)
}

// noSuchRoute answers in JSON where the mux would answer in text.
func (s *Server) noSuchRoute(w http.ResponseWriter, r *Request) error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		other := r.Clone(r.Context())
		other.Method = method
		if _, pattern := s.mux.Handler(other); strings.Contains(pattern, " /api/v1/") {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return Refuse(http.StatusNotFound, "not_found", "there is no such route: see /api/v1/openapi.yaml, and write a slash in a name as %%2F")
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return Refuse(http.StatusMethodNotAllowed, "method_not_allowed", "this route takes %s", strings.Join(allowed, " or "))
}

func (s *Server) serve(route Route, w http.ResponseWriter, r *http.Request) {
	timeout := changeTimeout
	if changesNothing(r) || route.Monitor {
		timeout = readTimeout
	}
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	defer cancel()
	request := &Request{Request: r.WithContext(ctx), lifetime: r.Context(), server: s, changes: timeout == changeTimeout, release: func() {}}
	defer func() { request.release() }()
	err := s.guard(route, request)
	if err == nil {
		if !route.Probe {
			welcomeUser(w)
		}
		err = route.Handle(w, request)
	}
	if core.CodeOf(err) == core.Denied && request.User == access.Anonymous {
		// Only this status makes a browser ask for a password.
		err = Refuse(http.StatusUnauthorized, "unauthenticated", "%v", err)
	}
	if err != nil {
		writeError(w, r, err)
	}
}

func changesNothing(r *http.Request) bool {
	return r.Method == http.MethodGet || r.Method == http.MethodHead
}

// refusal is an error with its HTTP status.
type refusal struct {
	status int
	body   api.Error
}

func (e *refusal) Error() string { return e.body.Message }

// Refuse returns an error that is answered with the given status and api.Error code.
func Refuse(status int, code, format string, args ...any) error {
	return &refusal{status, api.Error{Code: code, Message: fmt.Sprintf(format, args...)}}
}

func invalid(format string, args ...any) error {
	return Refuse(http.StatusBadRequest, "invalid", format, args...)
}

// StatusOf returns the HTTP status that an error from a Request is answered with.
func StatusOf(err error) int { return refusalOf(err).status }

func refusalOf(err error) *refusal {
	if e, ok := errors.AsType[*refusal](err); ok {
		return e
	}
	status, code := http.StatusConflict, "conflict"
	switch core.CodeOf(err) {
	case core.Denied:
		status, code = http.StatusForbidden, "denied"
	case core.DestinationInvalid, core.MessageInvalid:
		status, code = http.StatusBadRequest, "invalid"
	case core.DestinationGone:
		status, code = http.StatusNotFound, "not_found"
	case core.LimitReached:
		status, code = http.StatusInsufficientStorage, "limit_reached"
	default:
		if errors.Is(err, core.ErrNotFound) {
			status, code = http.StatusNotFound, "not_found"
		}
	}
	return &refusal{status, api.Error{Code: code, Message: err.Error()}}
}

func writeError(w http.ResponseWriter, r *http.Request, err error) {
	e := refusalOf(err)
	switch e.status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Basic realm="KeelMQ", charset="UTF-8"`)
	case http.StatusTemporaryRedirect:
		w.Header().Set("Location", e.body.Leader+r.URL.RequestURI())
	}
	WriteJSON(w, e.status, e.body)
}

// WriteJSON answers with v.
func WriteJSON[T any](w http.ResponseWriter, status int, v T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(v) // it fails only if the client has gone
}
