// Package oidc lets an OpenID Connect provider vouch for users. It checks the provider's access tokens, and signs
// people in to the console with an authorization code.
package oidc

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/internal/auth"
	"github.com/keelmq/keelmq/internal/model"
)

// Settings says which tokens count, and what is read from them.
type Settings struct {
	// Issuer has passed ParseIssuer.
	Issuer, Audience string
	// CAFile, if set, replaces the system's authorities.
	CAFile string
	// UserClaims is tried in order. The first claim that a token has is the user's name.
	UserClaims []string
	// UserPrefix is put before each name.
	UserPrefix  string
	GroupsClaim string
	// GroupMap gives the broker's groups for each of the provider's. If it is empty, the names are the same.
	GroupMap map[string][]string

	// ClientID is the console's. Without one, the console does not offer the provider.
	ClientID, ClientSecretFile string
	Scopes                     []string
}

// Provider is one provider, as one version of the settings describes it. Any goroutine may use it.
type Provider struct {
	settings Settings
	// fingerprint changes with the settings that decide whether a token counts and whose it is.
	fingerprint string
	logger      *slog.Logger
	client      *http.Client
	// exchanges is a semaphore for requests to the token endpoint, which anyone can cause.
	exchanges chan struct{}

	published atomic.Pointer[publication]
	// wanted asks for a fetch ahead of time.
	wanted chan struct{}

	ctx      context.Context
	stop     context.CancelFunc
	starting sync.Once
	running  sync.WaitGroup
}

const (
	// requestTimeout is well below the time that a client has to log in.
	requestTimeout = 5 * time.Second
	maxAnswerBytes = 1 << 20
	maxExchanges   = 16
)

// Open reads the files that the settings name, and dials nothing. If a file cannot be read, Open returns the error
// together with a provider, which then works as far as it can without that file.
func Open(s Settings, logger *slog.Logger) (*Provider, error) {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q", strings.TrimSuffix(s.Issuer, "/"), s.Audience, s.UserClaims, s.UserPrefix, s.GroupsClaim))
	p := &Provider{
		settings: s, fingerprint: hex.EncodeToString(sum[:8]), logger: logger,
		exchanges: make(chan struct{}, maxExchanges), wanted: make(chan struct{}, 1),
		client: &http.Client{Transport: safeTransport{s.CAFile}, Timeout: requestTimeout},
	}
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.published.Store(&publication{replaced: make(chan struct{})})
	return p, p.CheckFiles()
}

// CheckFiles reports whether the files that the settings name can be used. Each use reads them again, so that they
// can be replaced at any time.
func (p *Provider) CheckFiles() error {
	_, caErr := trust(p.settings.CAFile)
	_, secretErr := p.clientSecret()
	return errors.Join(caErr, secretErr)
}

// Start begins to fetch the provider's keys, and keeps them fresh until Close. A node that does so from the start
// can take over as the leader while the provider is down.
func (p *Provider) Start() { p.starting.Do(func() { p.running.Go(p.follow) }) }

// Close stops the fetching. A login that is under way still has the keys.
func (p *Provider) Close() {
	p.starting.Do(func() {})
	p.stop()
	p.running.Wait()
}

// Host is the provider's host name, for a person to recognise it by.
func (p *Provider) Host() string {
	u, _ := url.Parse(p.settings.Issuer) // ParseIssuer has checked it
	return u.Host
}

func (p *Provider) clientSecret() (string, error) {
	if p.settings.ClientSecretFile == "" {
		return "", nil
	}
	secret, err := auth.ReadPassword("oidc.client-secret-file", p.settings.ClientSecretFile)
	if secret = strings.TrimSpace(secret); err == nil && (secret == "" || strings.ContainsAny(secret, "\n\x00")) {
		err = errors.New("oidc.client-secret-file: the file must hold only the secret, on one line and in UTF-8")
	}
	return secret, err
}

// unchecked is the error of a login for which the provider was needed and did not answer. Only the log has the cause,
// since the client has not logged in.
func unchecked(what string) error {
	return model.UncheckedLoginError{Text: what + ", because the broker gets no usable answer from the OpenID Connect provider: try again, or see the broker's log"}
}

// ParseIssuer checks the URL of an issuer. It also takes that of the issuer's discovery document.
func ParseIssuer(text string) (string, error) {
	issuer := strings.TrimSuffix(text, "/.well-known/openid-configuration")
	u, err := url.Parse(issuer)
	switch {
	case err != nil || u.Host == "" || u.User != nil || strings.ContainsAny(issuer, "?# "):
		return "", errors.New("give the provider's URL as it stands in the iss claim of its tokens, such as https://login.example.com/realms/staff")
	case !isSafe(u):
		return "", errors.New("the URL must start with https://, since whoever can change the provider's keys on their way can log in as anyone")
	}
	return issuer, nil
}

func isSafe(u *url.URL) bool {
	ip, _ := netip.ParseAddr(u.Hostname()) // a name gives the zero address
	return u.Scheme == "https" || u.Scheme == "http" && (ip.IsLoopback() || u.Hostname() == "localhost")
}

// safeTransport bounds each answer, and keeps the provider's documents and redirects from leading to plain HTTP.
// Requests are rare, so each has a connection of its own.
type safeTransport struct{ caFile string }

func (t safeTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	config, err := trust(t.caFile)
	if err == nil && !isSafe(r.URL) {
		err = errors.New("the address is not https")
	}
	if err != nil {
		return nil, err
	}
	response, err := (&http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(r)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxAnswerBytes)
	}
	return response, err
}

func trust(caFile string) (config *tls.Config, err error) {
	config = new(tls.Config)
	if caFile != "" {
		config.RootCAs, err = auth.ReadAuthorities("oidc.ca", caFile)
	}
	return config, err
}
