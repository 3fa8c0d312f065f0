package auth

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// TLSFiles names PEM files.
type TLSFiles struct {
	// Cert holds the broker's certificate and then any intermediates. Key may be the same file.
	Cert, Key string
	// ClientCA, if set, holds the authorities whose certificates clients must show.
	ClientCA string
	// ClientOptional also lets in clients that show none.
	ClientOptional bool
}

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

	// reloading guards the fields below.
	reloading sync.Mutex
	checked   time.Time
	loaded    pemTexts
	lastError string
}

// loadedFiles is the parsed contents of the files at one time.
type loadedFiles struct {
	config             *tls.Config
	chain, authorities []*x509.Certificate
}

// tlsSettings says what the files are for.
type tlsSettings struct {
	// cert, key and ca name the settings in errors, and certFlag and caFlag in an Expiry.
	cert, key, ca, certFlag, caFlag string
	// signsOwn is set if the authorities also sign the broker's own certificate.
	signsOwn bool
}

// pemTexts is the text of the files. A reload compares the texts, since a renewal need not change a file's time or
// size.
type pemTexts struct{ cert, key, clientCA string }

// reloadInterval is the least time between two readings of the files.
const reloadInterval = time.Second

// LoadTLS reads the files of the listeners for clients.
func LoadTLS(files TLSFiles, logger *slog.Logger) (*TLS, error) {
	return loadTLS(files, tlsSettings{cert: "tls.cert", key: "tls.key", ca: "tls.client-ca", certFlag: "tls-cert", caFlag: "tls-client-ca"}, logger)
}

// LoadClusterTLS reads the files with which nodes authenticate one another. ClientCA holds the cluster's
// authorities.
func LoadClusterTLS(files TLSFiles, logger *slog.Logger) (*TLS, error) {
	return loadTLS(files, tlsSettings{
		cert: "--cluster-cert", key: "--cluster-key", ca: "--cluster-ca", certFlag: "cluster-cert", caFlag: "cluster-ca", signsOwn: true,
	}, logger)
}

func loadTLS(files TLSFiles, settings tlsSettings, logger *slog.Logger) (*TLS, error) {
	t := &TLS{files: files, settings: settings, logger: logger, checked: time.Now()}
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
	changed, err := t.load()
	if err != nil {
		// A renewal may have written one file and not yet the other.
		if t.lastError != err.Error() {
			t.logger.Error("cannot reload the TLS files, so the old ones stay in use", "setting", t.settings.certFlag, "error", err)
		}
		t.lastError = err.Error()
		return
	}
	if t.lastError = ""; changed {
		t.logger.Info("reloaded the TLS files", "setting", t.settings.certFlag, "expires", t.current.Load().chain[0].NotAfter)
	}
}

func (t *TLS) load() (changed bool, err error) {
	var texts pemTexts
	if texts.cert, err = readPEM(t.settings.cert, t.files.Cert); err != nil {
		return false, err
	}
	if texts.key, err = readPEM(t.settings.key, t.files.Key); err != nil {
		return false, err
	}
	if t.files.ClientCA != "" {
		if texts.clientCA, err = readPEM(t.settings.ca, t.files.ClientCA); err != nil {
			return false, err
		}
	}
	if texts == t.loaded {
		return false, nil
	}
	config, err := t.parse(texts)
	if err != nil {
		return false, err
	}
	t.loaded = texts
	t.current.Store(&loadedFiles{config, parseCertificates(texts.cert), parseCertificates(texts.clientCA)})
	return true, nil
}

func (t *TLS) parse(texts pemTexts) (*tls.Config, error) {
	pair, err := parseKeyPair(t.files.Cert, texts.cert, t.settings.key, t.files.Key, texts.key)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	if t.files.ClientCA != "" {
		config.ClientCAs, config.ClientAuth = x509.NewCertPool(), tls.RequireAndVerifyClientCert
		if t.files.ClientOptional {
			config.ClientAuth = tls.VerifyClientCertIfGiven
		}
		if !config.ClientCAs.AppendCertsFromPEM([]byte(texts.clientCA)) {
			return nil, fmt.Errorf("%s: %s holds no certificate", t.settings.ca, t.files.ClientCA)
		}
	}
	return config, nil
}
