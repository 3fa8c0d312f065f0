//go:build interop

package console_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

const patience = time.Minute

func startChromium(t *testing.T) context.Context {
	t.Helper()
	program, err := exec.LookPath("chromium")
	must(t, err)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("ignore-certificate-errors", true)) // the OpenID Connect provider's is from an authority of the test's own
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, free := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(free)
	ctx, cancel := chromedp.NewContext(allocator)
	t.Cleanup(cancel)
	must(t, chromedp.Do(ctx, chromedp.Navigate("about:blank")))
	return ctx
}

// tab is the console in a browser. An uncaught exception or a breach of the page's policy fails the test.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, chromium context.Context, url string) *tab {
	t.Helper()
	ctx, cancel := chromedp.NewContext(chromium)
	messages, ended := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(ended)
		for m, err := range messages {
			if err != nil {
				return
			}
			// The browser logs each refusal by the API, and the page shows those itself.
			if (m.Type == chromedp.ConsoleException || m.Type == "error") && !strings.HasPrefix(m.Text, "Failed to load resource") {
				t.Errorf("the browser reports: %s", m.Text)
			}
		}
	}()
	t.Cleanup(func() {
		cancel()
		<-ended
	})
	must(t, chromedp.Do(ctx, chromedp.Navigate(url)))
	return &tab{t, ctx}
}

// script puts each argument into format as a JavaScript string.
func script(format string, args ...string) string {
	quoted := make([]any, len(args))
	for i, arg := range args {
		text, _ := json.Marshal(arg) // a string cannot fail
		quoted[i] = string(text)
	}
	return fmt.Sprintf(format, quoted...)
}

// await evaluates the expression until it is true.
func (b *tab) await(format string, args ...string) {
	b.t.Helper()
	expression := script(format, args...)
	_, err := chromedp.Run(b.ctx, chromedp.Poll[bool]("Boolean("+expression+")",
		chromedp.WithPollingInterval(20*time.Millisecond), chromedp.WithPollingTimeout(patience)))
	if err != nil {
		page, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
		b.t.Fatalf("%s: %v. The page says:\n%s", expression, err, page)
	}
}

const find = `[...document.querySelectorAll(%s)].find(e => !e.disabled && e.textContent.includes(%s))`

// sees waits for an element that matches the selector and holds the text.
func (b *tab) sees(selector, text string) {
	b.t.Helper()
	b.await(find, selector, text)
}

func (b *tab) seesNo(selector, text string) {
	b.t.Helper()
	b.await("!"+find, selector, text)
}

// click finds and clicks in one step, since the page may redraw between two.
func (b *tab) click(selector, text string) {
	b.t.Helper()
	b.await(`(e => e && !e.click())(`+find+`)`, selector, text)
}

func (b *tab) fill(selector, value string) {
	b.t.Helper()
	b.await(`(e => e && (e.value = %s, e.dispatchEvent(new Event('input'))))(document.querySelector(%s))`, value, selector)
}

// confirm presses the main button of the topmost dialog.
func (b *tab) confirm() {
	b.t.Helper()
	b.click("dialog:last-of-type button[type=submit]", "")
}

func (b *tab) rows(n int) {
	b.t.Helper()
	b.await(`document.querySelectorAll('tbody tr').length == %s`, fmt.Sprint(n))
}
