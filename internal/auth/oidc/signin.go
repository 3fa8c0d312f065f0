package oidc

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	gooidc "github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/keelmq/keelmq/internal/model"
)

// Attempt is the secret of one sign-in, which the browser's tab keeps while it visits the provider. The state, the
// nonce and PKCE's verifier all follow from it. So the broker stores nothing, and any node can finish the sign-in.
type Attempt string

func (a Attempt) derive(purpose string) string {
	mac := hmac.New(sha256.New, []byte(a))
	mac.Write([]byte(purpose))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// Grant is the outcome of a sign-in.
type Grant struct {
	Who model.Principal
	// Subject is the provider's id of the user.
	Subject string
	// RefreshToken is a secret. It is empty if the provider gave none.
	RefreshToken string
}

// SignsIn reports whether the console is registered with the provider.
func (p *Provider) SignsIn() bool { return p.settings.ClientID != "" }

// Begin returns the provider's page, which sends the browser back to redirectURL. The provider refuses a
// redirectURL that is not registered with it.
func (p *Provider) Begin(ctx context.Context, redirectURL string) (page string, _ Attempt, _ error) {
	client, _, err := p.oauthClient(ctx, redirectURL)
	if err != nil {
		return "", "", err
	}
	if u, err := url.Parse(client.Endpoint.AuthURL); err != nil || !isSafe(u) {
		return "", "", errors.New("the provider publishes no https address to sign in at")
	}
	a := Attempt(rand.Text())
	return client.AuthCodeURL(a.derive("state"), gooidc.Nonce(a.derive("nonce")), oauth2.S256ChallengeOption(a.derive("verifier"))), a, nil
}

// Finish redeems the code that the browser has brought back.
func (p *Provider) Finish(ctx context.Context, a Attempt, redirectURL, state, code string, isGroup func(string) bool) (Grant, error) {
	if a == "" || !hmac.Equal([]byte(state), []byte(a.derive("state"))) {
		return Grant{}, errors.New("the provider's answer is not for the sign-in that this tab began: sign in again")
	}
	tokens, endpoints, err := p.redeem(ctx, redirectURL, func(ctx context.Context, client *oauth2.Config) (*oauth2.Token, error) {
		return client.Exchange(ctx, code, oauth2.VerifierOption(a.derive("verifier")))
	})
	if err != nil {
		return Grant{}, err
	}
	id, stated, err := p.verifyID(ctx, tokens)
	switch {
	case err != nil:
		return Grant{}, err
	case id == nil:
		return Grant{}, errors.New("the provider gave no ID token")
	case id.Nonce != a.derive("nonce"):
		return Grant{}, errors.New("the provider's ID token is from another sign-in: sign in again")
	}
	return p.grant(ctx, endpoints, tokens, id.Subject, stated, id.Expiry, isGroup)
}

// Renew asks the provider whether a user may stay signed in, and with which groups. Even with an error, the result
// has the refresh token to use next, since a provider may accept each only once.
func (p *Provider) Renew(ctx context.Context, old Grant, isGroup func(string) bool) (Grant, error) {
	tokens, endpoints, err := p.redeem(ctx, "", func(ctx context.Context, client *oauth2.Config) (*oauth2.Token, error) {
		return client.TokenSource(ctx, &oauth2.Token{RefreshToken: old.RefreshToken}).Token()
	})
	if err != nil {
		return old, err
	}
	old.RefreshToken = tokens.RefreshToken
	id, stated, err := p.verifyID(ctx, tokens)
	expires := tokens.Expiry
	switch {
	case err != nil:
		return old, err
	case id != nil && id.Subject != old.Subject:
		return old, errors.New("the provider answered for another user")
	case id != nil:
		expires = id.Expiry
	case expires.IsZero():
		return old, errors.New("the provider did not say how long its token lasts")
	}
	renewed, err := p.grant(ctx, endpoints, tokens, old.Subject, stated, expires, isGroup)
	if err != nil {
		return old, err
	} else if renewed.Who.Name != old.Who.Name {
		return old, errors.New("the provider now gives the user another name")
	}
	return renewed, nil
}

func (p *Provider) oauthClient(ctx context.Context, redirectURL string) (*oauth2.Config, *gooidc.Provider, error) {
	if !p.SignsIn() {
		return nil, nil, errors.New("the console is not registered with the provider: see oidc.client-id")
	}
	published, ok := p.current(ctx)
	secret, err := p.clientSecret()
	if err != nil {
		p.logger.Error("cannot sign in with OpenID Connect", "error", err)
	}
	if !ok || err != nil {
		return nil, nil, unchecked("the sign-in could not be checked")
	}
	client := &oauth2.Config{
		ClientID: p.settings.ClientID, ClientSecret: secret, Endpoint: published.endpoints.Endpoint(), RedirectURL: redirectURL,
		Scopes: slices.DeleteFunc(slices.Clone(p.settings.Scopes), func(s string) bool { return s == gooidc.ScopeOpenID }),
	}
	client.Scopes = slices.Insert(client.Scopes, 0, gooidc.ScopeOpenID)
	// Left to itself, the library sends a refused code again in the other style, and reports only the second error.
	var document struct {
		Methods []string `json:"token_endpoint_auth_methods_supported"`
	}
	_ = published.endpoints.Claims(&document) // without the list, the standard's default is Basic
	client.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	if secret != "" && (document.Methods == nil || slices.Contains(document.Methods, "client_secret_basic")) {
		client.Endpoint.AuthStyle = oauth2.AuthStyleInHeader
	}
	return client, published.endpoints, nil
}

// redeem makes one request to the token endpoint.
func (p *Provider) redeem(ctx context.Context, redirectURL string, request func(context.Context, *oauth2.Config) (*oauth2.Token, error)) (*oauth2.Token, *gooidc.Provider, error) {
	client, endpoints, err := p.oauthClient(ctx, redirectURL)
	if err != nil {
		return nil, nil, err
	}
	select {
	case p.exchanges <- struct{}{}:
		defer func() { <-p.exchanges }()
	case <-ctx.Done():
		return nil, nil, unchecked("the sign-in could not be checked in time")
	}
	tokens, err := request(gooidc.ClientContext(ctx, p.client), client)
	refusal, answered := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case err == nil:
		return tokens, endpoints, nil
	case answered && refusal.ErrorCode != "" && refusal.Response.StatusCode < http.StatusTooManyRequests:
		// Leave out the description, in which some providers quote the code or the secret.
		return nil, nil, fmt.Errorf("the provider refused the sign-in with the error %.64q", refusal.ErrorCode)
	case answered:
		err = errors.New(refusal.Response.Status)
	}
	p.logger.Warn("the OpenID Connect provider's token endpoint does not answer", "error", fmt.Sprintf("%.300v", err))
	return nil, nil, unchecked("the sign-in could not be checked")
}

// verifyID returns nil if there is no ID token, which a provider may leave out of a renewal.
func (p *Provider) verifyID(ctx context.Context, tokens *oauth2.Token) (*gooidc.IDToken, claims, error) {
	text, _ := tokens.Extra("id_token").(string)
	if text == "" {
		return nil, claims{}, nil
	}
	return p.verify(ctx, text, p.settings.ClientID)
}

// grant looks for the user's name and groups wherever providers put them. An access token for the broker counts
// first, so that the console gives the same rights as the API. Then comes the ID token, and last the UserInfo endpoint.
func (p *Provider) grant(ctx context.Context, endpoints *gooidc.Provider, tokens *oauth2.Token, subject string, stated claims, expires time.Time, isGroup func(string) bool) (Grant, error) {
	if access, more, err := p.verify(ctx, tokens.AccessToken, p.settings.Audience); err == nil && access.Subject == subject {
		maps.Copy(stated, more)
	}
	if (stated.find(p.settings.UserClaims[0]) == nil || stated.find(p.settings.GroupsClaim) == nil) && endpoints.UserInfoEndpoint() != "" {
		info, err := endpoints.UserInfo(gooidc.ClientContext(ctx, p.client), oauth2.StaticTokenSource(tokens))
		if isOutage(err) {
			return Grant{}, unchecked("the user's groups could not be fetched")
		}
		// The endpoint refuses an access token that is meant for the broker alone.
		if more := (claims{}); err == nil && info.Subject == subject && info.Claims(&more) == nil {
			maps.Copy(more, stated)
			stated = more
		}
	}
	who, err := p.principal(stated, expires, isGroup)
	if err == nil && len(tokens.RefreshToken) > model.MaxTokenBytes {
		err = fmt.Errorf("the provider's refresh token is longer than the limit of %d KiB", model.MaxTokenBytes>>10)
	}
	return Grant{Who: who, Subject: subject, RefreshToken: tokens.RefreshToken}, p.naming(stated, err)
}

// isOutage tells a UserInfo endpoint that is down from one that refuses. The library gives the status only as the start of its error.
func isOutage(err error) bool {
	_, unreachable := errors.AsType[*url.Error](err)
	return unreachable || err != nil && (strings.HasPrefix(err.Error(), "5") || strings.HasPrefix(err.Error(), "429"))
}
