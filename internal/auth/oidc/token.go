package oidc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	gooidc "github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"

	"github.com/keelmq/keelmq/internal/model"
)

// Authenticate returns the user of an access token, with those of its groups for which isGroup is true. It asks the
// provider only if the token's key is new. The error is safe to show to the client, and never quotes the token.
func (p *Provider) Authenticate(ctx context.Context, token string, isGroup func(string) bool) (model.Principal, error) {
	verified, stated, err := p.verify(ctx, strings.TrimSpace(token), p.settings.Audience)
	var who model.Principal
	if err == nil {
		who, err = p.principal(stated, verified.Expiry, isGroup)
	}
	return who, p.naming(stated, err)
}

// naming adds the user of signed claims to a refusal, for the audit trail. Either argument may be nil.
func (p *Provider) naming(signed claims, refusal error) error {
	if name, err := signed.user(p.settings.UserClaims); refusal != nil && err == nil {
		return model.TokenRefusal{User: name, Err: refusal}
	}
	return refusal
}

// verify checks a token's signature, issuer, audience and times. It returns the claims only if the signature is good.
func (p *Provider) verify(ctx context.Context, token, audience string) (*gooidc.IDToken, claims, error) {
	if len(token) > model.MaxTokenBytes {
		return nil, nil, fmt.Errorf("the token is longer than the limit of %d KiB: have the provider put fewer groups in it", model.MaxTokenBytes>>10)
	}
	signed, err := jose.ParseSignedCompact(token, algorithms)
	var stated claims
	if err != nil || json.Unmarshal(signed.UnsafePayloadWithoutVerification(), &stated) != nil {
		return nil, nil, errors.New("the token is not a whole JSON Web Token that is signed with RSA, ECDSA or EdDSA")
	}
	// Do not ask the provider for the key of another issuer's token.
	if issuer := stated.text("iss"); !sameIssuer(issuer, p.settings.Issuer) {
		return nil, nil, fmt.Errorf("the token's issuer, %.200q, is not the one in oidc.issuer", issuer)
	}
	published, ok := p.current(ctx)
	payload, signedByKey := published.verify(signed)
	if ok && !signedByKey {
		published, ok = p.refetch(ctx)
		payload, signedByKey = published.verify(signed)
	}
	if !ok {
		return nil, nil, unchecked("the token could not be checked")
	} else if !signedByKey {
		return nil, nil, errors.New("the token is not signed with any key that the provider publishes")
	}
	verified, err := gooidc.NewVerifier(published.issuer, verifiedPayload(payload), &gooidc.Config{
		SupportedSigningAlgs: []string{signed.Signatures[0].Header.Algorithm}, SkipClientIDCheck: true,
	}).Verify(ctx, token)
	expired, isExpired := errors.AsType[*gooidc.TokenExpiredError](err)
	switch {
	case isExpired && expired.Expiry.IsZero():
		err = errors.New("the token has no expiry, and the broker takes none that lasts for ever")
	case isExpired:
		// The Go client knows these first words.
		err = fmt.Errorf("the token expired at %s: get a new one", expired.Expiry.UTC().Format(time.RFC3339))
	case err != nil:
		err = fmt.Errorf("the token is not valid: %.200s", strings.TrimPrefix(err.Error(), "oidc: "))
	case !slices.Contains(verified.Audience, audience):
		err = fmt.Errorf("the token's audience is %.200q, and must include %q", strings.Join(verified.Audience, " "), audience)
	}
	return verified, stated, err
}

// verifiedPayload is the gooidc.KeySet for a token whose signature has been checked.
type verifiedPayload []byte

func (v verifiedPayload) VerifySignature(context.Context, string) ([]byte, error) { return v, nil }

// principal reads the user and the groups from verified claims.
func (p *Provider) principal(c claims, expires time.Time, isGroup func(string) bool) (model.Principal, error) {
	name, err := c.user(p.settings.UserClaims)
	if err != nil {
		return model.Principal{}, err
	}
	if name = p.settings.UserPrefix + name; len(name) > model.MaxNameBytes {
		return model.Principal{}, fmt.Errorf("the user name %.64q is too long with oidc.user-prefix", name)
	}
	theirs, err := c.groups(p.settings.GroupsClaim)
	if err != nil {
		return model.Principal{}, fmt.Errorf("the token of %.64q %w", name, err)
	}
	// The credential has the fingerprint, and then a line for each of the provider's groups that gave a right.
	var ours []string
	credential := []string{p.fingerprint}
	for _, group := range theirs {
		before := len(ours)
		for _, mapped := range p.groupsFor(group) {
			if isGroup(mapped) && !slices.Contains(ours, mapped) {
				ours = append(ours, mapped)
			}
		}
		if len(ours) > before {
			credential = append(credential, group)
		}
	}
	// A company's provider gives tokens to everyone, and even a user without rights could hold connections and temporary queues.
	if len(ours) == 0 {
		return model.Principal{}, fmt.Errorf("the token of %.64q names none of the broker's groups in its claim %q", name, p.settings.GroupsClaim)
	}
	slices.Sort(ours)
	return model.Principal{Name: name, Source: model.OIDCSource, Groups: ours, Expires: expires, Credential: strings.Join(credential, "\n")}, nil
}

func (p *Provider) groupsFor(theirs string) []string {
	if len(p.settings.GroupMap) == 0 {
		return []string{theirs}
	}
	return p.settings.GroupMap[theirs]
}

// Admits reports whether a login that was made under earlier settings would have all its groups under these.
func (p *Provider) Admits(who *model.Principal) bool {
	fingerprint, theirs, _ := strings.Cut(who.Credential, "\n")
	var ours []string
	for group := range strings.SplitSeq(theirs, "\n") {
		ours = append(ours, p.groupsFor(group)...)
	}
	return fingerprint == p.fingerprint && !slices.ContainsFunc(who.Groups, func(g string) bool { return !slices.Contains(ours, g) })
}
