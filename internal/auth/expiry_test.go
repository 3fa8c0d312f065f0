package auth

import (
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keelmq/keelmq/internal/testkit/testcert"
)

func bundle(t *testing.T, certs ...*testcert.Cert) string {
	var text []byte
	for _, c := range certs {
		data, err := os.ReadFile(c.CertFile)
		if err != nil {
			t.Fatal(err)
		}
		text = append(text, data...)
	}
	name := filepath.Join(t.TempDir(), "bundle.pem")
	if err := os.WriteFile(name, text, 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestExpiryFollowsTheClockAndARenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const day = 24 * time.Hour
		ca := testcert.AuthorityUntil(t, time.Now().Add(1000*day))
		own := ca.IssueUntil(t, "broker", time.Now().Add(365*day))
		server := mustLoadTLS(t, TLSFiles{Cert: own.CertFile, Key: own.KeyFile}, io.Discard)
		want := func(c *testcert.Cert, soon bool) {
			t.Helper()
			if got := server.Expiries(); len(got) != 1 || !got[0].At.Equal(c.Leaf.NotAfter) || got[0].Soon != soon {
				t.Errorf("got %+v, want %v and soon %v", got, c.Leaf.NotAfter, soon)
			}
		}
		time.Sleep(334 * day)
		want(own, false)
		time.Sleep(2 * day)
		want(own, true)
		renewed := ca.IssueUntil(t, "broker", time.Now().Add(365*day))
		replace(t, own.CertFile, renewed.CertFile)
		replace(t, own.KeyFile, renewed.KeyFile)
		want(renewed, false)
	})
}

func TestExpiryIsThatOfTheCertificateThatMatters(t *testing.T) {
	until := func(hours int) *testcert.Cert {
		return testcert.AuthorityUntil(t, time.Now().Add(time.Duration(hours)*time.Hour))
	}
	expired, early, late := until(-1), until(1), until(48)
	for name, c := range map[string]struct {
		load                func(TLSFiles, *slog.Logger) (*TLS, error)
		issuer              *testcert.Cert
		authorities         string
		wantOwn, wantSigner *testcert.Cert
	}{
		"clients: a replaced authority":  {LoadTLS, late, bundle(t, expired, late, early), nil, early},
		"clients: no valid authority":    {LoadTLS, late, bundle(t, expired), nil, expired},
		"cluster: the issuer is valid":   {LoadClusterTLS, late, bundle(t, expired, early, late), nil, late},
		"cluster: the issuer is expired": {LoadClusterTLS, expired, bundle(t, expired, late), expired, expired},
	} {
		own := c.issuer.Issue(t, "broker")
		chain, wantOwn := own.CertFile, own
		if c.wantOwn != nil {
			chain, wantOwn = bundle(t, own, c.issuer), c.wantOwn
		}
		server, err := c.load(TLSFiles{Cert: chain, Key: own.KeyFile, ClientCA: c.authorities}, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		if got := server.Expiries(); !got[0].At.Equal(wantOwn.Leaf.NotAfter) || !got[1].At.Equal(c.wantSigner.Leaf.NotAfter) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
