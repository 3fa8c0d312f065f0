//go:build interop

package testoidc

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/testkit/testcert"
)

// Provider is a process of oidc-provider, from npm, behind TLS. test/interop/oidc-provider.mjs describes its clients.
type Provider struct {
	URL string
	// Stop ends the process.
	Stop func()

	t                  testing.TB
	client             *http.Client
	caFile, secretFile string
}

// Start runs a provider until the test ends. The console may be at any of redirectURLs, and gets ID tokens that last for idTokenLife.
func Start(t testing.TB, idTokenLife time.Duration, redirectURLs ...string) *Provider {
	t.Helper()
	ca := testcert.Authority(t)
	cert := ca.Issue(t, "provider")
	settings, err := json.Marshal(Claims{"certFile": cert.CertFile, "keyFile": cert.KeyFile, "redirectUrls": redirectURLs, "idTokenSeconds": int(idTokenLife.Seconds())})
	must(t, err)
	root, err := exec.Command("go", "env", "GOMOD").Output()
	must(t, err)
	cmd := exec.Command("node", filepath.Join(filepath.Dir(string(root)), "test/interop/oidc-provider.mjs"), string(settings))
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	input, err := cmd.StdinPipe()
	must(t, err)
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	p := &Provider{
		t: t, caFile: ca.CertFile, secretFile: filepath.Join(t.TempDir(), "secret"),
		client: &http.Client{Transport: &http.Transport{TLSClientConfig: ca.Client(nil), DisableKeepAlives: true}, Timeout: time.Minute},
		Stop: sync.OnceFunc(func() {
			_ = input.Close() // the script ends with its input
			_ = cmd.Wait()    // a failure has shown by now
		}),
	}
	t.Cleanup(p.Stop)
	must(t, os.WriteFile(p.secretFile, []byte("console secret/+\r\n"), 0o600))
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if issuer, ok := strings.CutPrefix(lines.Text(), "issuer "); ok {
			p.URL = issuer
			return p
		}
	}
	p.Stop()
	t.Fatalf("the provider did not start: run npm ci in test/interop\n%s", &complaints)
	return nil
}

// YAML is the broker's oidc section, with the console's client.
func (p *Provider) YAML() string {
	return fmt.Sprintf("oidc:\n  issuer: %s\n  audience: %s\n  ca: %s\n  user-claim: [preferred_username, sub]\n  client-id: console\n  client-secret-file: %s\n",
		p.URL, Audience, p.caFile, p.secretFile)
}

// Token returns an access token of the user "app".
func (p *Provider) Token(audience string, life time.Duration, groups ...string) string {
	p.t.Helper()
	var answer struct {
		Token string `json:"access_token"`
	}
	must(p.t, json.Unmarshal(p.call(http.MethodPost, "/token", url.Values{
		"grant_type": {"client_credentials"}, "client_id": {"app"}, "client_secret": {"app secret"},
		"resource": {"urn:" + audience}, "groups": {strings.Join(groups, " ")}, "seconds": {strconv.Itoa(int(life.Seconds()))},
	}.Encode()), &answer))
	return answer.Token
}

// SetPerson adds or changes someone who can sign in, and whose user name is name@example.com.
func (p *Provider) SetPerson(name string, groups ...string) {
	p.t.Helper()
	body, err := json.Marshal(groups)
	must(p.t, err)
	p.call(http.MethodPut, "/accounts/"+name, string(body))
}

func (p *Provider) RemovePerson(name string) {
	p.t.Helper()
	p.call(http.MethodDelete, "/accounts/"+name, "")
}

func (p *Provider) call(method, path, body string) []byte {
	p.t.Helper()
	request, err := http.NewRequest(method, p.URL+path, strings.NewReader(body))
	must(p.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := p.client.Do(request)
	must(p.t, err)
	defer response.Body.Close() //nolint:errcheck // it was only read
	answer, err := io.ReadAll(response.Body)
	must(p.t, err)
	if response.StatusCode != http.StatusOK {
		p.t.Fatalf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return answer
}
