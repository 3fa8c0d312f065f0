package api

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Client calls one broker, and follows it to the leader of its cluster. It is for one goroutine.
type Client struct {
	base           *url.URL
	user, password string
	token          func(context.Context) (string, error)
	timeout        time.Duration
	http           *http.Client
}

// Options is how a client connects. A user and password in the address take precedence over these.
type Options struct {
	User, Password string
	// Token, if set, gives an access token for each request, in place of User and Password.
	Token func(context.Context) (string, error)
	// TLS, if set, also makes an address without a scheme mean https.
	TLS *tls.Config
	// Timeout bounds each call, and must be positive.
	Timeout time.Duration
}

const (
	defaultPort = "8161"
	maxHops     = 3
	// maxAnswerBytes is above a listing of the most destinations that a broker takes by default.
	maxAnswerBytes = 1 << 30
)

// NewClient takes a URL, a host with an optional port, or a port. Errors never quote it, since it may hold a password.
func NewClient(address string, o Options) (*Client, error) {
	address = strings.Trim(address, " \t\r\n\ufeff\"'")
	if _, err := strconv.ParseUint(address, 10, 16); err == nil {
		address = "127.0.0.1:" + address // as for the broker's own setting, which shares a variable with this
	}
	bare := !strings.Contains(address, "://")
	if bare && o.TLS != nil {
		address = "https://" + address
	} else if bare {
		address = "http://" + address
	}
	base, err := url.Parse(address)
	switch {
	case err == nil && base.Scheme != "http" && base.Scheme != "https" || strings.HasPrefix(address, "failover:"):
		return nil, errors.New("the address is for messaging clients: give that of the broker's HTTP listener, such as http://localhost:8161")
	case strings.Count(address, "://") > 1 || err == nil && strings.ContainsAny(base.Host, ",;"):
		return nil, errors.New("give one address, such as http://localhost:8161: any node of a cluster will do")
	case err != nil || base.RawQuery != "":
		return nil, errors.New("the address must be like http://localhost:8161")
	}
	if host := base.Hostname(); host == "" || bare && base.Port() == "" {
		base.Host = net.JoinHostPort(cmp.Or(host, "localhost"), cmp.Or(base.Port(), defaultPort))
	}
	c := &Client{base: base, user: o.User, password: o.Password, token: o.Token, timeout: o.Timeout, http: &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: o.TLS, DialContext: dial},
		// net/http would drop the password on the way to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if base.User != nil {
		password, _ := base.User.Password()
		c.user, c.password, c.token = base.User.Username(), cmp.Or(password, o.Password), nil
	}
	base.User, base.Fragment = nil, ""
	base.Path, base.RawPath = strings.TrimSuffix(strings.TrimRight(base.Path, "/"), "/api/v1"), ""
	return c, nil
}

// Close closes the client's connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Path joins segments, which may hold any text, into a path under /api/v1.
func Path(segments ...string) string {
	var path strings.Builder
	for _, s := range segments {
		if s = url.PathEscape(s); s == "." || s == ".." {
			s = strings.ReplaceAll(s, ".", "%2E")
		}
		path.WriteString("/" + s)
	}
	return path.String()
}

// Get reads a path. It leaves out the parameters that are empty.
func Get[T any](ctx context.Context, c *Client, path string, parameters map[string]string) (T, error) {
	query := url.Values{}
	for name, value := range parameters {
		if value != "" {
			query.Set(name, value)
		}
	}
	if len(query) > 0 {
		path += "?" + query.Encode()
	}
	return call[T](ctx, c, http.MethodGet, path, nil)
}

// Post sends body, and returns the answer.
func Post[T, B any](ctx context.Context, c *Client, path string, body B) (result T, err error) {
	encoded, err := json.Marshal(body)
	if err != nil {
		return result, err
	}
	return call[T](ctx, c, http.MethodPost, path, encoded)
}

// Put sends body, for a change that has no answer.
func Put[B any](ctx context.Context, c *Client, path string, body B) error {
	encoded, err := json.Marshal(body)
	if err == nil {
		_, err = c.Raw(ctx, http.MethodPut, path, encoded)
	}
	return err
}

// Do makes a change that has no answer.
func (c *Client) Do(ctx context.Context, method, path string) error {
	_, err := c.Raw(ctx, method, path, nil)
	return err
}

func call[T any](ctx context.Context, c *Client, method, path string, body []byte) (result T, err error) {
	answer, err := c.Raw(ctx, method, path, body)
	if err == nil && json.Unmarshal(answer, &result) != nil {
		err = fmt.Errorf("the answer from %s is not KeelMQ's: check the address", c.base)
	}
	return result, err
}

// Raw returns the body of the answer. A refusal by the broker is an *Error.
func (c *Client) Raw(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout, fmt.Errorf("the timeout of %v passed", c.timeout))
	defer cancel()
	answer, err := c.open(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	return c.readAll(answer)
}

// Stream is Raw for an answer of any length, which it hands to consume. The
// client's timeout bounds each wait for data, and not the whole.
func (c *Client) Stream(ctx context.Context, method, path string, consume func(io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(c.timeout, func() { cancel(fmt.Errorf("the broker sent nothing for %v", c.timeout)) })
	defer silence.Stop()
	answer, err := c.open(ctx, method, path, nil)
	if err != nil {
		return err
	}
	defer answer.Close() //nolint:errcheck // it was only read
	return consume(timedReader{answer, silence, c.timeout})
}

// timedReader runs a timer during each read.
type timedReader struct {
	source  io.Reader
	timer   *time.Timer
	timeout time.Duration
}

func (r timedReader) Read(p []byte) (int, error) {
	r.timer.Reset(r.timeout)
	defer r.timer.Stop()
	return r.source.Read(p)
}

// open returns the body of a successful answer, from the leader if need be.
func (c *Client) open(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	if route, _, _ := strings.Cut(path, "?"); strings.Contains(route+"/", "//") {
		return nil, errors.New("an argument is empty")
	}
	for hops := 0; ; hops++ {
		answer, err := c.exchange(ctx, method, path, body)
		refusal, ok := errors.AsType[*Error](err)
		if !ok || refusal.Code != "not_leader" || hops == maxHops {
			return answer, err
		}
		leader, parseErr := url.Parse(refusal.LeaderURL)
		if parseErr != nil || c.base.Scheme == "https" && leader.Scheme != "https" {
			return nil, err
		}
		c.base = leader
	}
}

func (c *Client) exchange(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base.String()+"/api/v1"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	switch {
	case c.token != nil:
		token, err := c.token(ctx)
		if err != nil {
			return nil, err
		}
		request.Header.Set("Authorization", "Bearer "+token)
	case strings.Contains(c.user, ":"):
		return nil, fmt.Errorf("the user name %q has a colon, which HTTP's Basic authentication cannot carry: use a certificate or another user", c.user)
	case c.user != "":
		request.SetBasicAuth(c.user, c.password)
	}
	response, err := c.http.Do(request)
	if errors.Is(err, errOpenWirePort) {
		return nil, fmt.Errorf("%s: %w", c.base.Host, errOpenWirePort)
	} else if err != nil {
		return nil, fmt.Errorf("no answer from the broker's HTTP listener at %s: %w", c.base, errors.Unwrap(err))
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	answer, err := c.readAll(response.Body)
	if err != nil {
		return nil, err
	}
	refusal := new(Error)
	if json.Unmarshal(answer, refusal) != nil || refusal.Code == "" {
		return nil, fmt.Errorf("%s answered %s, %.100q: check the address", c.base, response.Status, bytes.TrimSpace(answer))
	}
	// Path escapes every name, so the broker can lack the route only because of its release.
	if refusal.Code == "not_found" && strings.HasPrefix(refusal.Message, "there is no such route") {
		refusal.Message = fmt.Sprintf("the broker at %s runs an older KeelMQ, which lacks this command: restart it with this release first", c.base)
	}
	return nil, refusal
}

func (c *Client) readAll(answer io.ReadCloser) ([]byte, error) {
	defer answer.Close() //nolint:errcheck // it was only read
	data, err := io.ReadAll(io.LimitReader(answer, maxAnswerBytes))
	if err != nil {
		return nil, fmt.Errorf("read the answer from %s: %w", c.base, err)
	}
	return data, nil
}
