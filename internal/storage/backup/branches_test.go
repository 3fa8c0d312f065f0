package backup_test

import (
	"net/http"
	"testing"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

func TestRestoredBrokerKnowsWhatBecameOfXABranches(t *testing.T) {
	t.Parallel()
	ask := func(b *broker, operation openwire.TransactionOp, name string) error {
		return b.Call(&openwire.TransactionInfo{TransactionID: openwire.TransactionID{XA: true, FormatID: 1, GlobalTransactionID: name}, Operation: operation})
	}
	work := func(b *broker, name string) {
		m := b.producer.Message(wiretest.Queue("orders"), []byte(name))
		m.TransactionID = openwire.TransactionID{XA: true, FormatID: 1, GlobalTransactionID: name}
		must(t, ask(b, openwire.TxBegin, name))
		must(t, b.Call(m))
		must(t, ask(b, openwire.TxEnd, name))
	}
	b := start(t, t.TempDir())
	work(b, "open")
	work(b, "d")
	must(t, ask(b, openwire.TxPrepare, "d"))
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+b.HTTPAddr()+"/api/v1/transactions/1:64:/rollback", nil)
	must(t, err)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	if response.Body.Close(); response.StatusCode != http.StatusNoContent {
		t.Fatal(response.Status)
	}

	r := restored(t, b.backUp())
	wantError(t, ask(r, openwire.TxCommitTwoPhase, "d"), "xaErrorCode:6")
	work(r, "open")
	wantError(t, ask(r, openwire.TxCommitOnePhase, "open"), "xaErrorCode:100")
	r.want("orders", nil)
}
