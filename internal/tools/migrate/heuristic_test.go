package migrate

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"testing"

	"github.com/keelmq/keelmq/server"
)

// decideAsOperator commits or rolls back the one branch that a broker has in doubt.
func decideAsOperator(t *testing.T, s *server.Server, verb string) {
	call := func(method, path string) []byte {
		request, err := http.NewRequestWithContext(t.Context(), method, "http://"+s.HTTPAddr()+"/api/v1/transactions"+path, nil)
		must(t, err)
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode >= http.StatusMultipleChoices {
			t.Fatalf("%s, %v: %s", response.Status, err, body)
		}
		return body
	}
	var doubt struct{ Items []struct{ ID string } }
	must(t, json.Unmarshal(call(http.MethodGet, "?state=prepared"), &doubt))
	call(http.MethodPost, "/"+doubt.Items[0].ID+"/"+verb)
}

func TestInterruptedBatchFollowsAnOperatorsDecisionOnEitherSide(t *testing.T) {
	for side, name := range []string{"source", "target"} {
		for _, verb := range []string{"commit", "rollback"} {
			t.Run(verb+" at the "+name, func(t *testing.T) {
				t.Parallel()
				var brokers [2]*server.Server
				for i := range brokers {
					s, err := server.Start(t.Context(), server.Config{
						DataDir: t.TempDir(), OpenWire: "127.0.0.1:0", Settings: map[string]string{"http": "127.0.0.1:0"}, Logger: slog.New(slog.DiscardHandler),
					})
					must(t, err)
					t.Cleanup(func() { must(t, s.Close()) })
					brokers[i] = s
				}
				r := route{brokers[0].OpenWireAddr(), brokers[1].OpenWireAddr()}
				sent := connect(t, r.from).fill("q", 30)
				dieAt(t, r.config(t, "q"), 3)
				decideAsOperator(t, brokers[side], verb)
				r.run(t, "q")
				wantSame(t, takeAll(t, r.to, "q"), sent)
				wantNothingInDoubt(t, r, "q")
			})
		}
	}
}
