//go:build unix

package main

import (
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/testkit/testbroker"
	"github.com/keelmq/keelmq/internal/testkit/testcert"
	"github.com/keelmq/keelmq/server"
)

// install replaces the files of a certificate with those of another.
func install(t *testing.T, in, renewed *testcert.Cert) {
	for to, from := range map[string]string{in.CertFile: renewed.CertFile, in.KeyFile: renewed.KeyFile} {
		data, err := os.ReadFile(from)
		must(t, err)
		must(t, os.WriteFile(to, data, 0o600))
	}
}

func clusterFiles(ca, cert *testcert.Cert) map[string]string {
	return map[string]string{"cluster-ca": ca.CertFile, "cluster-cert": cert.CertFile, "cluster-key": cert.KeyFile}
}

// Node a runs throughout. Node b returns with a new authority, so the two serve only if a has reloaded in both directions.
func TestNodeUsesRenewedCertificatesForNewPeerConnections(t *testing.T) {
	s := newSite(t)
	oldCA, newCA := testcert.Authority(t), testcert.Authority(t)
	old := oldCA.Issue(t, "node")
	s.credentials = clusterFiles(oldCA, old)
	s.start("abc", "abc")
	s.send("abc", "one")
	s.awaitVoters("abc")
	s.stop("bc")

	renewed := newCA.Issue(t, "node")
	install(t, old, renewed)
	install(t, oldCA, newCA)
	s.credentials = clusterFiles(newCA, renewed)
	s.start("b", "abc")
	s.send("ab", "two")
}

func TestCertificateNearOrPastItsEndIsReported(t *testing.T) {
	t.Parallel()
	ca := testcert.Authority(t)
	for name, c := range map[string]struct {
		left                  time.Duration
		log, status, expiring string
	}{
		"fresh":    {24 * time.Hour, "", "ok", "0"},
		"expiring": {10 * time.Minute, "level=WARN msg=\"a certificate expires soon", "the certificate of cluster-cert expires", "1"},
		"expired":  {-time.Minute, "level=ERROR msg=\"a certificate has expired", "degraded: the certificate of cluster-cert expired", "1"},
	} {
		t.Run(name, func(t *testing.T) {
			settings, log := clusterFiles(ca, ca.IssueUntil(t, "node", time.Now().Add(c.left))), new(transcript)
			settings["node"], settings["cluster"], settings["http"] = "a", "a="+testbroker.ReserveAddr(t), "127.0.0.1:0"
			broker, err := server.Start(soon(t), server.Config{
				DataDir: t.TempDir(), OpenWire: testbroker.ReserveAddr(t), Settings: settings, Logger: slog.New(slog.NewTextHandler(log, nil)),
			})
			must(t, err)
			defer broker.Close()
			ctx := soon(t)
			get := func(path string) (status int, body string) {
				request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+broker.HTTPAddr()+path, nil)
				must(t, err)
				response, err := http.DefaultClient.Do(request)
				must(t, err)
				defer response.Body.Close()
				data, err := io.ReadAll(response.Body)
				must(t, err)
				return response.StatusCode, string(data)
			}
			for poll := time.Tick(10 * time.Millisecond); ; <-poll { // get fails once ctx ends
				if status, _ := get("/readyz"); status == http.StatusOK {
					break
				}
			}
			_, metrics := get("/metrics")
			for _, want := range []string{
				`keelmq_certificate_expiring{setting="cluster-cert"} ` + c.expiring, `keelmq_certificate_expiring{setting="cluster-ca"} 0`,
				`keelmq_certificate_expiry_timestamp_seconds{setting="cluster-cert"} `,
			} {
				if !strings.Contains(metrics, want) {
					t.Errorf("the metrics lack %s", want)
				}
			}
			var out strings.Builder
			root := newRootCommand()
			root.SetArgs([]string{"status", "--http", broker.HTTPAddr()})
			root.SetOut(&out)
			if err := root.ExecuteContext(soon(t)); err != nil {
				out.WriteString(err.Error())
			}
			if !strings.Contains(out.String(), c.status) {
				t.Errorf("status lacks %q:\n%s", c.status, &out)
			}
			must(t, broker.Close())
			if text := log.String(); !strings.Contains(text, c.log) || c.log == "" && strings.Contains(text, "a certificate") {
				t.Errorf("want %q in the log:\n%s", c.log, text)
			}
		})
	}
}
