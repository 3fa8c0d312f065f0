//go:build interop

package server

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"
)

func TestTheJavaClientLearnsThatItsRightAndThenItsUserHaveGone(t *testing.T) {
	t.Parallel()
	var classpath []string
	for jar := range strings.FieldsSeq("activemq-client hawtbuf geronimo-jms_1.1_spec geronimo-j2ee-management-1.1-spec slf4j-api slf4j-nop") {
		classpath = append(classpath, "/usr/share/java/"+jar+".jar")
	}
	cfg := configure(t, accounts(t, bcrypt.MinCost))
	s := mustStart(t, cfg)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	// A fixed host and port keep Java's id generator from looking up a name and opening a socket.
	java := exec.CommandContext(ctx, "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
		"-Dactivemq.idgenerator.hostname=localhost", "-Dactivemq.idgenerator.localport=3",
		"-cp", strings.Join(classpath, ":"), "testdata/Revoke.java", s.OpenWireAddr())
	java.Stderr = t.Output()
	out, err := java.StdoutPipe()
	must(t, err)
	must(t, java.Start())
	edits := map[string][2]string{"remove the right": {"read: [shop.>, ", "read: ["}, "remove the user": {"name: ann", "name: successor"}}
	for lines := bufio.NewScanner(out); lines.Scan(); {
		t.Log(lines.Text())
		if edit, ok := edits[lines.Text()]; ok {
			text, err := os.ReadFile(cfg.ConfigFile)
			must(t, err)
			must(t, os.WriteFile(cfg.ConfigFile, []byte(strings.Replace(string(text), edit[0], edit[1], 1)), 0o600))
			must(t, s.Reload(ctx))
		}
	}
	must(t, java.Wait())
}
