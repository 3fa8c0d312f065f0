package server

import (
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/auth"
)

const (
	certificateCheckPeriod = time.Minute
	// certificateReminderPeriod is the time between two log lines about the same certificate.
	certificateReminderPeriod = 24 * time.Hour
)

// certificateFiles returns each set of files that a listener for clients or for peers uses.
func (s *Server) certificateFiles() (all []*auth.TLS) {
	for _, l := range s.listeners {
		if l.tls != nil && !slices.Contains(all, l.tls) {
			all = append(all, l.tls)
		}
	}
	if s.clusterTLS != nil {
		all = append(all, s.clusterTLS)
	}
	return all
}

// certificates returns when the certificates for clients and for peers expire.
func (s *Server) certificates() (expiries []auth.Expiry) {
	for _, files := range s.certificateFiles() {
		expiries = append(expiries, files.Expiries()...)
	}
	return expiries
}

// watchCertificates starts a goroutine that logs the certificates that have expired or soon will, until the broker
// stops. The returned function waits for that goroutine.
func (s *Server) watchCertificates() (wait func()) {
	if s.certificateFiles() == nil {
		return func() {}
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		next := map[string]time.Time{}
		for check := time.Tick(certificateCheckPeriod); ; {
			for _, e := range s.certificates() {
				next[e.Setting] = s.warnOfExpiry(e, next[e.Setting])
			}
			select {
			case <-check:
			case <-s.stopping.Done():
				return
			}
		}
	}()
	return func() { awaitBriefly(done) }
}

// warnOfExpiry logs nothing before due, and returns when the next line is due.
func (s *Server) warnOfExpiry(e auth.Expiry, due time.Time) time.Time {
	now := time.Now()
	next := now.Add(certificateReminderPeriod)
	switch {
	case !e.Soon:
		return time.Time{}
	case now.Before(due):
		return due
	case now.After(e.At):
		s.logger.Error("a certificate has expired, so new connections fail: replace the file", "setting", e.Setting, "file", e.File, "expired", e.At)
		return next
	}
	s.logger.Warn("a certificate expires soon: replace the file, which needs no restart", "setting", e.Setting, "file", e.File, "expires", e.At)
	if e.At.Before(next) {
		return e.At
	}
	return next
}
