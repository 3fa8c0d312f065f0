//go:build interop && unix

package javaurl

import (
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/testkit/testbroker"
	"github.com/keelmq/keelmq/server"
)

func TestJavaDoesWhatTheReportSays(t *testing.T) {
	dir := t.TempDir()
	config := filepath.Join(dir, "keelmq.yaml")
	if err := os.WriteFile(config, []byte("policies: [{queue: full, max-messages: 1, full-timeout: 1h}]"), 0o600); err != nil {
		t.Fatal(err)
	}
	broker, err := server.Start(t.Context(), server.Config{DataDir: filepath.Join(dir, "data"), OpenWire: "127.0.0.1:0", ConfigFile: config, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer broker.Close()
	up, down := broker.OpenWireAddr(), testbroker.FreeAddr()
	client, err := keelmq.New("tcp://" + up)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if err := client.Send(t.Context(), keelmq.Queue("full"), keelmq.Text("")); err != nil {
		t.Fatal(err)
	}

	var urls, want []string
	expect := func(url, outcomes string) {
		if !strings.Contains(outcomes, "waiting") {
			url = "!" + url
		}
		urls, want = append(urls, url), append(want, outcomes)
	}
	for url, problem := range verdicts {
		if url = strings.ReplaceAll(url, "HOST", up); problem == "" {
			expect(url, "ok")
		} else {
			expect(url, "failed waiting")
		}
	}
	for _, url := range []string{"failover:(tcp://" + down + ")?timeout=500", "failover:(tcp://" + up + ")?jms.clientIDPrefix=send", "tcp://" + up + "?jms.clientIDPrefix=send"} {
		expect(url, "waiting")
		expect(url+"&"+mustExplain(t, url).Add, "failed")
	}
	for _, url := range []string{"failover:(tcp://" + up + ")?randomize=false", "tcp://" + up + "?keepAlive=true"} {
		expect(url+"&"+mustExplain(t, url).Add, "ok")
	}

	var classpath []string
	for _, jar := range []string{"activemq-client", "hawtbuf", "geronimo-jms_1.1_spec", "geronimo-j2ee-management-1.1-spec", "slf4j-api", "slf4j-nop"} {
		classpath = append(classpath, "/usr/share/java/"+jar+".jar")
	}
	java := exec.CommandContext(t.Context(), "java", append([]string{"-XX:TieredStopAtLevel=1", "-cp", strings.Join(classpath, ":"), "testdata/Try.java"}, urls...)...)
	java.Stderr = t.Output()
	out, err := java.Output()
	got := strings.Fields(string(out))
	if err != nil || len(got) != len(urls) {
		t.Fatalf("%v: %s", err, out)
	}
	for i, url := range urls {
		if !slices.Contains(strings.Fields(want[i]), got[i]) {
			t.Errorf("%s: Java is %s, want %s", url, got[i], want[i])
		}
	}
}
