//go:build interop

package stomp_test

import (
	"context"
	"os/exec"
	"testing"
	"time"
)

const javaClassPath = "/usr/share/java/activemq-client.jar:/usr/share/java/geronimo-jms_1.1_spec.jar:" +
	"/usr/share/java/geronimo-j2ee-management-1.1-spec.jar:/usr/share/java/hawtbuf.jar:/usr/share/java/slf4j-api.jar"

func TestJavaAnswersARequestFromSTOMP(t *testing.T) {
	b := start(t)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	const note = "a:b\n" + awkward
	for _, options := range []string{"", "?jms.useCompression=true"} {
		c := b.connect().subscribe("/temp-queue/replies")
		c.call("SEND", awkward, "destination", orders, "reply-to", "/temp-queue/replies", "correlation-id", awkward,
			"persistent", "true", "priority", "7", "note", note, "n", "21")
		c.sendBytes(orders, "\x00\xff")
		c.sendLatin1(orders)
		java := exec.CommandContext(ctx, "java", "-cp", javaClassPath, "testdata/Reply.java", "tcp://"+b.OpenWireAddr()+options)
		if out, err := java.CombinedOutput(); err != nil {
			t.Fatalf("java: %v\n%s", err, out)
		}
		check(c.SetDeadline(time.Now().Add(patience)))
		c.gets(awkward+"\x004", "correlation-id", awkward, "note", note, "noteLength", "8", "doubled", "42", "wasPersistent", "true",
			"priority", "7", "persistent", "", "reply-to", "/topic/replies", "ratio", "1.0E-4", "ratioInJava", "1.0E-4")
		c.gets("\x00\xff", "seen", "[0, -1]", "persistent", "true")
		c.subscribe("/queue/"+latin1).gets(latin1, "correlation-id", latin1, "noteStart", "cr")
		c.call("DISCONNECT", "")
	}
}
