//go:build interop

package console_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"golang.org/x/crypto/bcrypt"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/testkit/testoidc"
	"github.com/keelmq/keelmq/server"
)

// withShop returns settings with the user "shop", whose password is "secret".
func withShop(t *testing.T, more string) server.Config {
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	must(t, err)
	file := filepath.Join(t.TempDir(), "keelmq.yaml")
	must(t, os.WriteFile(file, fmt.Appendf(nil, `
users: [{name: shop, password-hash: "%s", groups: [shop]}]
groups: [{name: shop, read: [orders], write: [orders, payroll]}, {name: payroll, read: [payroll]}, {name: anonymous}]
%s`, hash, more), 0o600))
	return server.Config{ConfigFile: file}
}

// awaitAcrossPages is sees for a tab that may load other pages meanwhile, which interrupts a script.
func (b *tab) awaitAcrossPages(selector, text string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		if found, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](script("Boolean("+find+")", selector, text))); found {
			return
		} else if time.Now().After(deadline) {
			page, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("location.href + '\\n' + document.body.innerText"))
			b.t.Fatalf("there is no %s with %q: %v. The page says:\n%s", selector, text, err, page)
		}
	}
}

// leaveBy clicks what leads to another page.
func (b *tab) leaveBy(selector, text string) {
	b.t.Helper()
	b.awaitAcrossPages(selector, text)
	must(b.t, chromedp.Do(b.ctx, chromedp.Evaluate[chromedp.Void](script(find+".click()", selector, text))))
}

func (b *tab) submitPassword(user, password string) {
	b.t.Helper()
	b.awaitAcrossPages(".sign-in h1", "Sign in")
	b.fill("[name=user]", user)
	b.fill("[name=password]", password)
	b.leaveBy(".sign-in [type=submit]", "")
}

func (b *tab) signIn() {
	b.t.Helper()
	b.submitPassword("shop", "secret")
	b.awaitAcrossPages("#identity", "shop at ")
}

func passwordSignsInAndOut(t *testing.T, chromium context.Context) {
	s := startBroker(t, withShop(t, ""))
	sendNumbered(t, connect(t, s, "", keelmq.WithCredentials("shop", "secret")), "orders", 1)
	b := openTab(t, chromium, "http://"+s.HTTPAddr()+"/#/queues/orders")
	b.submitPassword("<b>shop", "wrong")
	b.sees(".sign-in .notice", `"<b>shop" or its password is wrong`)
	b.seesNo("button", "Continue with")
	b.signIn()
	b.sees("td code", "message 0")
	b.await(`!document.cookie.includes('keelmq')`)

	second := openTab(t, chromium, "http://"+s.HTTPAddr())
	second.sees("#identity", "shop at ")
	second.leaveBy("footer button", "Sign out")
	second.awaitAcrossPages(".sign-in h1", "Sign in")
	b.sees(".sign-in .notice", "session has ended")
	b.seesNo("td", "")
	b.signIn()
	b.sees("td code", "message 0")
}

func anonymousUserCanSignIn(t *testing.T, chromium context.Context) {
	b := openTab(t, chromium, "http://"+startBroker(t, withShop(t, "anonymous: true")).HTTPAddr())
	b.sees("#identity", "anonymous at ")
	b.click("footer button", "Sign in")
	b.signIn()
	b.leaveBy("footer button", "Sign out")
	b.awaitAcrossPages("#identity", "anonymous at ")
}

func providerSignsIn(t *testing.T, chromium context.Context) {
	address := freeAddress(t)
	provider := testoidc.Start(t, 4*time.Second, "http://"+address+"/")
	provider.SetPerson("ann", "staff", "shop")
	cfg := withShop(t, provider.YAML())
	cfg.DataDir, cfg.OpenWire, cfg.Logger, cfg.Settings = t.TempDir(), "127.0.0.1:0", quiet, map[string]string{"http": address, "memory": "64MiB"}
	s, err := server.Start(t.Context(), cfg)
	must(t, err)
	defer s.Close()
	client := connect(t, s, "", keelmq.WithCredentials("shop", "secret"))
	sendNumbered(t, client, "orders", 1)
	sendNumbered(t, client, "payroll", 1)

	// An answer that this tab has not asked for is dropped.
	b := openTab(t, chromium, "http://"+address+"/?state=x&error=made+up")
	b.sees(".sign-in h1", "Sign in")
	b.await(`!location.search && !document.querySelector('.sign-in .notice') && (location.hash = '#/queues')`)
	visitAs := func(person string) {
		t.Helper()
		b.leaveBy("button", "Continue with 127.0.0.1:")
		b.awaitAcrossPages("button", "Log in")
		b.fill("[name=login]", person)
		b.leaveBy("button", "Log in")
	}
	visitAs("nobody")
	b.awaitAcrossPages(".sign-in .notice", "<b>no such person</b>")
	visitAs("ann")
	b.awaitAcrossPages("#identity", "ann@example.com at ")
	b.sees("td a", "orders")
	b.await(`location.href === %s && sessionStorage.length === 0`, "http://"+address+"/#/queues")

	// The session outlives the first ID token, and follows the provider.
	provider.SetPerson("ann", "payroll")
	b.sees("td a", "payroll")
	b.seesNo("td a", "orders")
	provider.RemovePerson("ann")
	b.sees(".sign-in .notice", "session has ended")

	provider.Stop()
	b.signIn()
}
