//go:build interop

package server

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/testkit/testoidc"
)

func TestARealProvidersTokensLogIn(t *testing.T) {
	t.Parallel()
	provider := testoidc.Start(t, time.Minute, "https://127.0.0.1/")
	s := startWithTokens(t, provider.YAML())
	groups := []string{"shop"}
	for n := range 200 {
		groups = append(groups, fmt.Sprintf("%036d", n))
	}
	token := provider.Token(testoidc.Audience, time.Hour, groups...)
	foreign := provider.Token("billing", time.Hour, "shop")
	wantTokensEverywhere(t, s, token, foreign)

	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, provider.Token(testoidc.Audience, 4*time.Second, groups...))
	}))
	defer tokens.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var classpath []string
	for jar := range strings.FieldsSeq(`activemq-client hawtbuf geronimo-jms_1.1_spec geronimo-j2ee-management-1.1-spec
		geronimo-jta-1.2-spec slf4j-api slf4j-nop jcl-over-slf4j spring3-core spring3-beans spring3-context spring3-aop
		spring3-expression spring3-transaction spring3-messaging spring3-jms`) {
		classpath = append(classpath, "/usr/share/java/"+jar+".jar")
	}
	out, err := exec.CommandContext(ctx, "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
		"-Dactivemq.idgenerator.hostname=localhost", "-Dactivemq.idgenerator.localport=3",
		"-cp", strings.Join(classpath, ":"), "testdata/Tokens.java", s.OpenWireAddr(), tokens.URL).CombinedOutput()
	t.Logf("%s", out)
	must(t, err)

	provider.Stop()
	wantTokensEverywhere(t, s, token, foreign)
}
