package oidc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	gooidc "github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
)

// publication is what the provider has published, as of the last fetch. It does not change.
//
// go-oidc's RemoteKeySet is not used, since it asks the provider once for each bad token, never drops a withdrawn key
// by itself, and does not tell a provider that is down from a wrong signature.
type publication struct {
	// endpoints is nil until a fetch has succeeded. A fetch that fails keeps issuer, endpoints and keys.
	endpoints *gooidc.Provider
	// issuer may differ from the setting by a slash at its end.
	issuer string
	keys   []jose.JSONWebKey

	began time.Time
	err   error
	// replaced is closed when the next fetch has ended.
	replaced chan struct{}
}

const (
	// refreshPeriod bounds how long a key that the provider has withdrawn is still trusted.
	refreshPeriod = 5 * time.Minute
	retryPeriod   = 10 * time.Second
	// minFetchGap keeps tokens with unknown keys from flooding the provider.
	minFetchGap = time.Second
)

// algorithms has no HMAC, whose key would be public, and not "none".
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

func (p *Provider) follow() {
	for {
		last := p.published.Load()
		next := *last
		next.began, next.replaced = time.Now(), make(chan struct{})
		if next.err = p.fetch(&next); p.ctx.Err() != nil {
			return
		}
		p.published.Store(&next)
		close(last.replaced)
		period := refreshPeriod
		if next.err != nil {
			period = retryPeriod
		}
		if next.err != nil && last.err == nil {
			p.logger.Warn("cannot fetch the OpenID Connect provider's keys", "issuer", p.settings.Issuer, "keys_kept", len(next.keys), "error", fmt.Sprintf("%.300v", next.err))
		} else if next.err == nil && (last.err != nil || last.endpoints == nil) {
			p.logger.Info("fetched the OpenID Connect provider's keys", "issuer", next.issuer, "keys", len(next.keys))
		}
		if !p.pause(minFetchGap, nil) || !p.pause(period, p.wanted) {
			return
		}
	}
}

// pause reports false once the provider is closed.
func (p *Provider) pause(d time.Duration, cut <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-cut:
	case <-p.ctx.Done():
	}
	return p.ctx.Err() == nil
}

// fetch changes into only if it succeeds.
func (p *Provider) fetch(into *publication) error {
	ctx, cancel := context.WithTimeout(gooidc.ClientContext(p.ctx, p.client), requestTimeout)
	defer cancel()
	issuer := p.settings.Issuer
	endpoints, err := gooidc.NewProvider(ctx, issuer)
	if mismatch, ok := errors.AsType[*gooidc.IssuerMismatchError](err); ok && sameIssuer(mismatch.Discovered, issuer) {
		issuer = mismatch.Discovered
		endpoints, err = gooidc.NewProvider(ctx, issuer)
	}
	if err != nil {
		return err
	}
	var document struct {
		KeysURL string `json:"jwks_uri"`
	}
	if err := endpoints.Claims(&document); err != nil {
		return err
	}
	keys, err := p.fetchKeys(ctx, document.KeysURL)
	if err != nil {
		return fmt.Errorf("jwks_uri: %w", err)
	}
	into.endpoints, into.issuer, into.keys = endpoints, issuer, keys
	return nil
}

func sameIssuer(a, b string) bool { return strings.TrimSuffix(a, "/") == strings.TrimSuffix(b, "/") }

func (p *Provider) fetchKeys(ctx context.Context, url string) (keys []jose.JSONWebKey, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Cache-Control", "no-cache")
	response, err := p.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close() //nolint:errcheck // it was only read
	var set struct{ Keys []json.RawMessage }
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	} else if err := json.NewDecoder(response.Body).Decode(&set); err != nil {
		return nil, err
	} else if set.Keys == nil {
		return nil, errors.New("the answer is not a set of keys")
	}
	for _, text := range set.Keys {
		// RFC 7517 says to skip a key of an unknown kind.
		if key := new(jose.JSONWebKey); key.UnmarshalJSON(text) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, *key)
		}
	}
	return keys, nil
}

// refetch waits for a fetch that begins after the call, and reports whether it succeeded. While the provider is known
// to be down, refetch asks for another try and does not wait.
func (p *Provider) refetch(ctx context.Context) (*publication, bool) {
	p.Start()
	for since := time.Now(); ; {
		last := p.published.Load()
		if !last.began.Before(since) {
			return last, last.err == nil
		}
		select {
		case p.wanted <- struct{}{}:
		default:
		}
		if last.err != nil {
			return last, false
		}
		select {
		case <-last.replaced:
		case <-ctx.Done():
			return last, false
		case <-p.ctx.Done():
			return last, false
		}
	}
}

// current returns a publication with endpoints, and waits only if there has never been one.
func (p *Provider) current(ctx context.Context) (*publication, bool) {
	p.Start()
	last := p.published.Load()
	if last.began.IsZero() {
		select {
		case <-last.replaced:
		case <-ctx.Done():
		case <-p.ctx.Done():
		}
	} else if last.endpoints == nil {
		p.refetch(ctx)
	}
	last = p.published.Load()
	return last, last.endpoints != nil
}

// verify returns the payload if one of the keys has signed it.
func (pub *publication) verify(signed *jose.JSONWebSignature) (payload []byte, ok bool) {
	header := signed.Signatures[0].Header
	for _, key := range pub.keys {
		if (header.KeyID == "" || key.KeyID == header.KeyID) && (key.Algorithm == "" || key.Algorithm == header.Algorithm) {
			if payload, err := signed.Verify(key); err == nil {
				return payload, true
			}
		}
	}
	return nil, false
}

// Reachable reports whether the last attempt to fetch the provider's keys succeeded.
func (p *Provider) Reachable() bool {
	last := p.published.Load()
	return last.endpoints != nil && last.err == nil
}
