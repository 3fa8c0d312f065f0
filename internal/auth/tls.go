package auth

import (
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/internal/pace"
)

// TLS is a certificate with its key and authorities. It reloads them when their files change. Any number of
// listeners may share one TLS.
type TLS struct {
	files    TLSFiles
	settings tlsSettings
	logger   *slog.Logger
	current  atomic.Pointer[loadedFiles]
	// accepting is the config that listeners use, and it passes each handshake on to current. It holds the keys of
	// session tickets, so tickets survive a reload and work on every listener.
	accepting *tls.Config
	// computing bounds the handshakes that use a processor at one time.
	computing *pace.Gate

	// reloading guards the fields below.
	reloading sync.Mutex
	checked   time.Time
	loaded    fileTexts
	lastError string
}

// reloadInterval is the least time between two readings of the files.
const reloadInterval = time.Second

// LoadTLS reads the files that the listeners for clients share.
func LoadTLS(files TLSFiles, logger *slog.Logger) (*TLS, error) {
	return loadTLS(files, tlsSettings{errorPrefix: "tls.", expiryPrefix: "tls-", ca: "client-ca"}, logger)
}

// LoadListenerTLS reads the files of the one listener with the given name.
func LoadListenerTLS(name string, files TLSFiles, logger *slog.Logger) (*TLS, error) {
	prefix := "listeners." + name + ".tls."
	return loadTLS(files, tlsSettings{errorPrefix: prefix, expiryPrefix: prefix, ca: "client-ca"}, logger)
}

// LoadClusterTLS reads the files with which nodes authenticate one another. ClientCA holds the cluster's
// authorities.
func LoadClusterTLS(files TLSFiles, logger *slog.Logger) (*TLS, error) {
	return loadTLS(files, tlsSettings{errorPrefix: "--cluster-", expiryPrefix: "cluster-", ca: "ca", signsOwn: true}, logger)
}

func loadTLS(files TLSFiles, settings tlsSettings, logger *slog.Logger) (*TLS, error) {
	t := &TLS{files: files, settings: settings, logger: logger, checked: time.Now()}
	// Leave a processor to Raft and to the clients that are connected.
	t.computing = pace.NewGate(max(runtime.GOMAXPROCS(0)-1, 1), 100*time.Millisecond)
	t.accepting = &tls.Config{GetConfigForClient: t.config}
	if _, err := t.load(); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *TLS) config(*tls.ClientHelloInfo) (*tls.Config, error) { return t.refreshed().config, nil }

// Current returns the certificate and the authorities for one handshake.
func (t *TLS) Current() (tls.Certificate, *x509.CertPool) {
	config := t.refreshed().config
	return config.Certificates[0], config.ClientCAs
}

// refreshed reloads the files if that is due, and returns their contents. Only one caller at a time waits for the
// disk. The others get the previous contents.
func (t *TLS) refreshed() *loadedFiles {
	if t.reloading.TryLock() {
		if time.Since(t.checked) >= reloadInterval {
			t.reload()
			t.checked = time.Now()
		}
		t.reloading.Unlock()
	}
	return t.current.Load()
}

func (t *TLS) reload() {
	key, _ := t.ownSource()
	changed, err := t.load()
	if err != nil {
		// A renewal may have written one file and not yet the other.
		if t.lastError != err.Error() {
			t.logger.Error("cannot reload the TLS files, so the old ones stay in use", "setting", t.settings.expiryPrefix+key, "error", err)
		}
		t.lastError = err.Error()
		return
	}
	if t.lastError = ""; changed {
		t.logger.Info("reloaded the TLS files", "setting", t.settings.expiryPrefix+key, "expires", t.current.Load().chain[0].NotAfter)
	}
}

func (t *TLS) load() (changed bool, err error) {
	texts, err := t.read()
	if err != nil || texts == t.loaded && t.current.Load() != nil {
		return false, err
	}
	loaded, err := t.parse(texts)
	if err != nil {
		return false, err
	}
	t.loaded = texts
	t.current.Store(loaded)
	return true, nil
}

// Names reports whether the broker's certificate is for a host. Like Java, it takes the common name if the
// certificate lists no DNS names.
func (t *TLS) Names(host string) bool {
	own := t.current.Load().chain[0]
	return own.VerifyHostname(host) == nil ||
		own.DNSNames == nil && net.ParseIP(host) == nil && (&x509.Certificate{DNSNames: []string{own.Subject.CommonName}}).VerifyHostname(host) == nil
}
