//go:build interop && linux

package platform

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/keelmq/keelmq/internal/testkit/testbroker"
)

// shop is the Spring application of testdata/Shop.java.
type shop struct {
	t     *testing.T
	input io.WriteCloser

	mu sync.Mutex
	// heard has the rest of each line, under the line's first word.
	heard map[string][]string
}

func startShop(t *testing.T, url, caFile, password string) *shop {
	var jars []string
	for name := range strings.FieldsSeq(`activemq-client geronimo-jms_1.1_spec geronimo-j2ee-management-1.1-spec geronimo-jta-1.2-spec hawtbuf
		slf4j-api slf4j-nop jcl-over-slf4j spring3-core spring3-beans spring3-context spring3-aop spring3-expression spring3-transaction
		spring3-messaging spring3-jms`) {
		jars = append(jars, "/usr/share/java/"+name+".jar")
	}
	trust := filepath.Join(t.TempDir(), "trust.p12")
	if out, err := exec.Command("keytool", "-importcert", "-noprompt", "-file", caFile, "-keystore", trust, "-storepass", "changeit").CombinedOutput(); err != nil {
		t.Fatalf("keytool: %v\n%s", err, out)
	}
	java := exec.Command("java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dactivemq.idgenerator.hostname=localhost",
		"-Djavax.net.ssl.trustStore="+trust, "-Djavax.net.ssl.trustStorePassword=changeit", "-cp", strings.Join(jars, ":"), "testdata/Shop.java", url)
	java.SysProcAttr, java.Stderr = testbroker.DieWithParent(), t.Output()
	s := &shop{t: t, heard: map[string][]string{}}
	output, err := java.StdoutPipe()
	must(t, err)
	s.input, err = java.StdinPipe()
	must(t, err)
	must(t, java.Start())
	var reading sync.WaitGroup
	reading.Go(func() {
		for lines := bufio.NewScanner(output); lines.Scan(); {
			word, rest, _ := strings.Cut(lines.Text(), " ")
			s.mu.Lock()
			s.heard[word] = append(s.heard[word], rest)
			s.mu.Unlock()
		}
	})
	t.Cleanup(func() {
		_ = java.Process.Kill() // it may have gone already
		reading.Wait()
		_ = java.Wait() // it was killed
	})
	s.use(password)
	return s
}

func (s *shop) lines(word string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.heard[word]
}

// use returns once the application sends and listens with a password.
func (s *shop) use(password string) {
	_, err := fmt.Fprintln(s.input, password)
	must(s.t, err)
	eventually(s.t, "the application uses its new password", func() bool {
		used := s.lines("used")
		return len(used) > 0 && used[len(used)-1] == password
	})
	s.awaitTraffic()
}

// awaitTraffic waits until some more orders have gone all the way, and fails if any send has failed so far.
func (s *shop) awaitTraffic() {
	s.t.Helper()
	sent, got := len(s.lines("sent")), len(s.lines("got"))
	eventually(s.t, "more orders pass", func() bool {
		if failed := s.lines("failed"); len(failed) > 0 {
			s.t.Fatalf("the application failed: %q", failed)
		}
		return len(s.lines("sent")) >= sent+5 && len(s.lines("got")) >= got+5
	})
}

// finish stops the sender, and waits until every order has arrived.
func (s *shop) finish() {
	s.awaitTraffic()
	must(s.t, s.input.Close())
	eventually(s.t, "the sender stops", func() bool { return len(s.lines("stopped")) > 0 })
	eventually(s.t, "every order arrives", func() bool {
		missing := map[string]bool{}
		for _, order := range s.lines("sent") {
			missing[order] = true
		}
		for _, order := range s.lines("got") {
			delete(missing, order)
		}
		return len(missing) == 0
	})
	if failed := s.lines("failed"); len(failed) > 0 {
		s.t.Errorf("the application failed: %q", failed)
	}
	s.t.Logf("%d orders were sent, in %d deliveries", len(s.lines("sent")), len(s.lines("got")))
}
