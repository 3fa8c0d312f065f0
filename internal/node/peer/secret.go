package peer

import (
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// secretFile is the shared secrets of a node, which has more than one only during a rotation. Two nodes accept each other if they have one in common.
type secretFile struct {
	// read is nil if the secrets never change.
	read   func() (string, error)
	logger *slog.Logger
	keys   atomic.Pointer[[]secretKey]

	// reading guards the fields below.
	reading   sync.Mutex
	checked   time.Time
	secrets   []string
	lastError string
}

// secretKey is what every holder of one secret derives from it.
type secretKey struct {
	public      ed25519.PublicKey
	certificate tls.Certificate
	// name lets a caller say, as an application protocol of TLS, which keys it has.
	name string
}

const (
	minSecretBytes = 16
	maxSecrets     = 4
	// Anyone who connects sees the public key and can test guesses against it, so guesses are made costly.
	secretRounds = 100_000
	// rereadPeriod is the least time between two readings of the file.
	rereadPeriod = trustCheckPeriod / 2
)

// Secret returns credentials made from the text of a secret's file. A line of three dashes separates two secrets.
func Secret(text string) (Credentials, error) { return RereadSecret(text, nil, nil) }

// RereadSecret is Secret for a file that may change. It calls read for the present text whenever the credentials
// are used, at most twice a second. If that text is unusable, it logs why and keeps the secrets that it has.
func RereadSecret(text string, read func() (string, error), logger *slog.Logger) (Credentials, error) {
	f := &secretFile{read: read, logger: logger, checked: time.Now()}
	if _, err := f.load(text); err != nil {
		return Credentials{}, err
	}
	return Credentials{kind: sharedSecret, config: f.config, trusts: f.trusts}, nil
}

// secretSeparator is more than a line break, because one secret may have several lines.
var secretSeparator = regexp.MustCompile(`(?m)^[ \t]*---[ \t]*$`)

func splitSecrets(text string) (secrets []string, err error) {
	// Editors add a line ending on one machine and not on the next.
	for _, part := range secretSeparator.Split(strings.ReplaceAll(text, "\r\n", "\n"), -1) {
		if part = strings.TrimSpace(part); part != "" {
			secrets = append(secrets, part)
		}
	}
	if secrets == nil {
		secrets = []string{""}
	}
	if len(secrets) > maxSecrets {
		return nil, fmt.Errorf("the cluster has %d secrets, and the limit is %d: remove the old ones", len(secrets), maxSecrets)
	}
	for _, secret := range secrets {
		if len(secret) < minSecretBytes {
			return nil, fmt.Errorf("the cluster's secret has %d bytes and needs at least %d: make one with `openssl rand -hex 32`", len(secret), minSecretBytes)
		}
	}
	return secrets, nil
}

var errNoSeparator = errors.New("text was added to the secret, which makes it another one: put a line of three dashes (---) between the old secret and the new")

func (f *secretFile) load(text string) (changed bool, err error) {
	secrets, err := splitSecrets(text)
	if err != nil || slices.Equal(secrets, f.secrets) {
		return false, err
	}
	keys := make([]secretKey, len(secrets))
	for i, secret := range secrets {
		if slices.ContainsFunc(f.secrets, func(old string) bool { return !slices.Contains(secrets, old) && strings.Contains(secret, old) }) {
			return false, errNoSeparator
		}
		if keys[i], err = deriveKey(secret); err != nil {
			return false, err
		}
	}
	f.secrets = secrets
	f.keys.Store(&keys)
	return true, nil
}

func deriveKey(secret string) (secretKey, error) {
	seed, err := pbkdf2.Key(sha256.New, secret, []byte("KeelMQ peer key 1"), secretRounds, ed25519.SeedSize)
	if err != nil {
		return secretKey{}, err
	}
	private := ed25519.NewKeyFromSeed(seed)
	public, template := private.Public().(ed25519.PublicKey), &x509.Certificate{}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	return secretKey{public, tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, fmt.Sprintf("keel-key-%x", public[:4])}, err
}

// current reads the file if that is due. Only one caller at a time waits for the disk, and the others get the previous keys.
func (f *secretFile) current() []secretKey {
	if f.read != nil && f.reading.TryLock() {
		if time.Since(f.checked) >= rereadPeriod {
			f.reload()
			f.checked = time.Now()
		}
		f.reading.Unlock()
	}
	return *f.keys.Load()
}

func (f *secretFile) reload() {
	changed := false
	text, err := f.read()
	if err == nil {
		changed, err = f.load(text)
	}
	if err != nil {
		if f.lastError != err.Error() {
			f.logger.Error("cannot reload the cluster's secret, so the old one stays in use", "error", err)
		}
		f.lastError = err.Error()
		return
	}
	if f.lastError = ""; changed {
		f.logger.Info("reloaded the cluster's secret", "secrets", len(f.secrets))
	}
}

// config is for one handshake. The caller names its keys, the other side shows the first of its own that is
// among them, and the caller shows the same key. A node of the first release names none, and is shown the first.
func (f *secretFile) config() *tls.Config {
	keys := f.current()
	shown := &keys[0].certificate
	config := &tls.Config{
		MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			i := slices.IndexFunc(keys, func(k secretKey) bool { return slices.Contains(hello.SupportedProtos, k.name) })
			return &keys[max(i, 0)].certificate, nil
		},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return shown, nil },
		// The comparison below takes the place of a chain of trust, in both directions.
		ClientAuth: tls.RequireAnyClientCert, InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			i := indexOfKey(keys, state.PeerCertificates)
			if i < 0 {
				return errors.New("the two sides have different cluster secrets")
			}
			shown = &keys[i].certificate
			return nil
		},
	}
	for _, k := range keys {
		config.NextProtos = append(config.NextProtos, k.name)
	}
	return config
}

func indexOfKey(keys []secretKey, shown []*x509.Certificate) int {
	return slices.IndexFunc(keys, func(k secretKey) bool { return len(shown) > 0 && k.public.Equal(shown[0].PublicKey) })
}

func (f *secretFile) trusts(shown []*x509.Certificate, _ time.Time) bool {
	return indexOfKey(f.current(), shown) >= 0
}
