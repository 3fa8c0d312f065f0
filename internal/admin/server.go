// Package admin is the broker's HTTP server: the API under /api/v1, the health
// checks, the routes of the console, the monitors and ActiveMQ's endpoints, and the checks of host, origin and user for them all.
package admin

import (
	"context"
	_ "embed"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/admin/signin"
	"github.com/keelmq/keelmq/internal/auth"
	"github.com/keelmq/keelmq/internal/auth/directory"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/settings"
	"github.com/keelmq/keelmq/internal/transport"
	"github.com/keelmq/keelmq/watchdog"
)

// Config is the settings of a Server.
type Config struct {
	// Shared gives the node, the users and the limits that the other listeners have.
	Shared *transport.Shared
	// Accounts returns the present users, or nil if there are none. It and Sessions are both set, or both nil.
	Accounts func() *auth.Accounts
	Sessions *signin.Store
	// Watchdog is nil if it is turned off.
	Watchdog *watchdog.Watchdog
	// Hosts is the names that requests may be addressed to, besides localhost and IP addresses.
	Hosts []string
	// Certificates, if set, lists when the node's certificates expire.
	Certificates func() []auth.Expiry
	// Directory, if set, returns the figures of the LDAP directory, or nil while there is none.
	Directory func() *directory.Status
	Listeners []api.Listener
	// Settings may be nil.
	Settings *settings.Keeper
}

// Server is an http.Handler.
type Server struct {
	Config
	node    *node.Node
	logger  *slog.Logger
	started time.Time
	mux     *http.ServeMux
	// connections counts the open sockets of all listeners.
	connections atomic.Int64
	// lockWaiters bounds the goroutines that wait for the broker's lock, which would otherwise pile up while the broker is stuck.
	lockWaiters chan struct{}
	// reading and sending bound the messages that requests hold in memory.
	reading, sending *semaphore.Weighted
	// settingsRoom bounds the requests that hold a whole document of settings.
	settingsRoom *semaphore.Weighted
	// ordering bounds the long bodies of other requests.
	ordering                          *semaphore.Weighted
	apiRoom, scrapeRoom, activeMQRoom *listingRoom
}

// route is a handler, and the checks that a request must pass to reach it. By default it needs a user, and refuses
// a foreign Host and any request that another site caused.
type route struct {
	// Pattern is an http.ServeMux pattern with a method.
	Pattern string
	// Handle returns an error only if it has written nothing. The client then gets an api.Error.
	Handle func(http.ResponseWriter, *request) error
	// Probe marks a health check, which needs no user and takes any Host. It must reveal almost nothing.
	Probe bool
	// Public needs no user. The sign-in page and its files are public.
	Public bool
	// Monitor accepts any Origin header unless a browser sent it, because monitoring tools
	// send that header to Jolokia. Such a route must call guardChange before it changes anything.
	Monitor bool
	// Waits gives a GET the time that a change has.
	Waits bool
	// Page may be opened by a link on another site. It must change nothing.
	Page bool
}

//go:embed openapi.yaml
var openAPI []byte

const (
	maxLockWaiters = 64
	// A request ends after these, whatever it waits for. A change may wait for room in a queue.
	readTimeout   = 20 * time.Second
	changeTimeout = 45 * time.Second
)

// New returns a server with every route.
func New(cfg Config) *Server {
	s := &Server{
		Config: cfg, node: cfg.Shared.Node, logger: cfg.Shared.Logger, started: time.Now(), mux: http.NewServeMux(),
		lockWaiters: make(chan struct{}, maxLockWaiters),
		reading:     semaphore.NewWeighted(maxBrowsers), sending: semaphore.NewWeighted(maxSendBytes), ordering: semaphore.NewWeighted(maxLongOrders),
		apiRoom: newListingRoom(cfg.Shared.MemoryBytes, 50), scrapeRoom: newListingRoom(cfg.Shared.MemoryBytes, 400),
		activeMQRoom: newListingRoom(cfg.Shared.MemoryBytes, 200), settingsRoom: semaphore.NewWeighted(2),
	}
	for _, route := range s.routes() {
		s.mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) { s.serve(route, w, r) })
	}
	return s
}

func (s *Server) routes() []route {
	return slices.Concat(s.apiRoutes(), monitorRoutes(), jolokiaRoutes(), restRoutes(), consoleRoutes())
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answered := false
	s.node.Guard(func() {
		defer func() {
			// A handler breaks off its response with this panic, which must not stop the node.
			cause := recover()
			if err, _ := cause.(error); cause != nil && !errors.Is(err, http.ErrAbortHandler) {
				panic(cause)
			}
		}()
		s.dispatch(w, r)
		answered = true
	})
	if !answered {
		panic(http.ErrAbortHandler) // or net/http would answer 200
	}
}

func (s *Server) dispatch(w http.ResponseWriter, r *http.Request) {
	if s.Shared.HasUsers() {
		defer closeAfterAnswer(w)()
	}
	h := w.Header()
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
	// The console's pages replace this policy with their own.
	h.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
	if _, pattern := s.mux.Handler(r); strings.HasPrefix(r.URL.Path, "/api/v1/") && !strings.Contains(pattern, " /api/v1/") {
		s.serve(route{Handle: s.noSuchRoute}, w, r)
		return
	}
	s.mux.ServeHTTP(w, r)
}

// noSuchRoute answers in JSON where the mux would answer in text.
func (s *Server) noSuchRoute(w http.ResponseWriter, r *request) error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		other := r.Clone(r.Context())
		other.Method = method
		if _, pattern := s.mux.Handler(other); strings.Contains(pattern, " /api/v1/") {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return refuse(http.StatusNotFound, "not_found", "there is no such route: see /api/v1/openapi.yaml, and write a slash in a name as %%2F")
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return refuse(http.StatusMethodNotAllowed, "method_not_allowed", "this route takes %s", strings.Join(allowed, " or "))
}

func (s *Server) serve(route route, w http.ResponseWriter, r *http.Request) {
	timeout := changeTimeout
	if changesNothing(r) && !route.Waits || route.Monitor {
		timeout = readTimeout
	}
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	defer cancel()
	guarded := &request{Request: r.WithContext(ctx), lifetime: r.Context(), server: s, changes: timeout == changeTimeout}
	defer guarded.release()
	err := s.guard(route, guarded)
	if err == nil {
		if !route.Probe && !route.Public {
			keepConnection(w)
		}
		err = route.Handle(w, guarded)
	}
	guarded.auditDenial(r.Method+" "+r.URL.Path, err)
	if model.CodeOf(err) == model.Denied && guarded.User == auth.Anonymous {
		// Only this status makes a browser ask for a password.
		err = refuse(http.StatusUnauthorized, "unauthenticated", "%v", err)
	}
	if err != nil {
		writeError(w, r, err)
	}
}

func changesNothing(r *http.Request) bool {
	return r.Method == http.MethodGet || r.Method == http.MethodHead
}
