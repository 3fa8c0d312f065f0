package access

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

// TLS is the server's side of TLS, which follows its files as they change. One serves any number of listeners.
type TLS struct {
	files   TLSFiles
	logger  *slog.Logger
	current atomic.Pointer[tls.Config]
	// accepting hands each handshake to current. It holds the keys of session tickets, which
	// therefore outlast a reload and are good on every listener.
	accepting *tls.Config

	// reloading guards the rest.
	reloading sync.Mutex
	checked   time.Time
	loaded    pemTexts
	complaint string
}

// pemTexts is compared whole, since a renewal need not change a file's time or size.
type pemTexts struct{ cert, key, clientCA string }

// reloadInterval is the least time between two readings of the files.
const reloadInterval = time.Second

// LoadTLS reads the files.
func LoadTLS(files TLSFiles, logger *slog.Logger) (*TLS, error) {
	t := &TLS{files: files, logger: logger, checked: time.Now()}
	t.accepting = &tls.Config{GetConfigForClient: t.config}
	if _, err := t.load(); err != nil {
		return nil, err
	}
	return t, nil
}

// config is called for each handshake. At most one of them waits for the disk.
func (t *TLS) config(*tls.ClientHelloInfo) (*tls.Config, error) {
	if t.reloading.TryLock() {
		if time.Since(t.checked) >= reloadInterval {
			t.reload()
			t.checked = time.Now()
		}
		t.reloading.Unlock()
	}
	return t.current.Load(), nil
}

func (t *TLS) reload() {
	changed, err := t.load()
	if err != nil {
		// A renewal may have written one file and not yet the other.
		if t.complaint != err.Error() {
			t.logger.Error("cannot reload the TLS files, so the old ones stay in use", "error", err)
		}
		t.complaint = err.Error()
		return
	}
	if t.complaint = ""; changed {
		t.logger.Info("reloaded the TLS files", "expires", t.current.Load().Certificates[0].Leaf.NotAfter)
	}
}

func (t *TLS) load() (changed bool, err error) {
	var texts pemTexts
	if texts.cert, err = readPEM("tls.cert", t.files.Cert); err != nil {
		return false, err
	}
	if texts.key, err = readPEM("tls.key", t.files.Key); err != nil {
		return false, err
	}
	if t.files.ClientCA != "" {
		if texts.clientCA, err = readPEM("tls.client-ca", t.files.ClientCA); err != nil {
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
	if leaf := config.Certificates[0].Leaf; time.Now().After(leaf.NotAfter) {
		t.logger.Warn("the TLS certificate has expired, and clients will refuse it", "file", t.files.Cert, "expired", leaf.NotAfter)
	}
	t.loaded = texts
	t.current.Store(config)
	return true, nil
}

func (t *TLS) parse(texts pemTexts) (*tls.Config, error) {
	pair, err := parseKeyPair(t.files.Cert, texts.cert, "tls.key", t.files.Key, texts.key)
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
			return nil, fmt.Errorf("tls.client-ca: %s holds no certificate", t.files.ClientCA)
		}
	}
	return config, nil
}
