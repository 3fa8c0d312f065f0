//go:build interop

package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Both ends take their certificates from stores that keytool wrote, and the client's is self-signed.
func TestTheJavaClientFollowsAClusterWhoseNodesAreAllReplaced(t *testing.T) {
	const stores, option = "../../internal/auth/keystore/testdata/", "?wireFormat.maxFrameSize=1000000"
	s := newSite(t)
	password := filepath.Join(s.dir, "password")
	s.must(os.WriteFile(password, []byte("store-secret\n"), 0o600))
	s.advertise(map[string]string{
		"tls-key-store": stores + "several.p12", "tls-key-store-password-file": password, "tls-key-alias": "broker",
		"tls-trust-store": stores + "trust.jks",
	})
	var classpath, urls []string
	for jar := range strings.FieldsSeq("activemq-client hawtbuf geronimo-jms_1.1_spec geronimo-j2ee-management-1.1-spec slf4j-api slf4j-nop") {
		classpath = append(classpath, "/usr/share/java/"+jar+".jar")
	}
	for _, name := range "abc" {
		urls = append(urls, "ssl://"+s.clients[name]+option)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	// A fixed host and port keep Java's id generator from looking up a name and opening a socket.
	java := exec.CommandContext(ctx, "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
		"-Dactivemq.idgenerator.hostname=localhost", "-Dactivemq.idgenerator.localport=3",
		"-Djavax.net.ssl.keyStore="+stores+"client.p12", "-Djavax.net.ssl.keyStorePassword=store-secret",
		"-Djavax.net.ssl.trustStore="+stores+"one.p12", "-Djavax.net.ssl.trustStorePassword=store-secret",
		"-cp", strings.Join(classpath, ":"), "testdata/SendLines.java", "failover:("+strings.Join(urls, ",")+")?maxReconnectDelay=100")
	java.Stderr = t.Output()
	in, err := java.StdinPipe()
	s.must(err)
	out, err := java.StdoutPipe()
	s.must(err)
	s.must(java.Start())
	defer java.Wait() //nolint:errcheck // it is killed
	defer cancel()

	lines := bufio.NewScanner(out)
	s.replaceEveryNode(func(body string) {
		if fmt.Fprintln(in, body); !lines.Scan() {
			t.Fatalf("Java did not send to the members %s", body)
		}
	})
	if got := lines.Text(); got != "ssl://"+s.clients['d']+option && got != "ssl://"+s.clients['e']+option {
		t.Errorf("Java ended up at %s, want a new node with its own option", got)
	}
}
