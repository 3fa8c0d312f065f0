package admin_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

func TestLargeListingsAreBoundedAndTakeTurns(t *testing.T) {
	t.Parallel()
	const queues = 3000
	r := start(t, "")
	p := r.peer()
	for i := range queues {
		add := p.Post
		if i == queues-1 {
			add = p.Call
		}
		r.must(add(&openwire.DestinationInfo{ConnectionID: p.ID, Destination: wiretest.Queue(fmt.Sprintf("%0700d", i))}))
	}
	r.wantJolokia(http.StatusBadRequest, "the answer would take more than 16 MiB", "read/"+queueBean+"*")
	if sizes := valueOf[map[string]struct{}](r, "read/"+queueBean+"*/QueueSize"); len(sizes) != queues {
		t.Errorf("a narrower request got %d beans", len(sizes))
	}

	ask := func(ctx context.Context, method, path, body string) (*http.Response, error) {
		request, err := http.NewRequestWithContext(ctx, method, "http://"+r.broker.HTTPAddr()+path, strings.NewReader(body))
		r.must(err)
		return http.DefaultTransport.RoundTrip(request)
	}
	// This answer is larger than the sockets' buffers, and nobody reads it.
	search := `{"type":"search","mbean":"` + queueBean + `*"}`
	unread, hangUp := context.WithCancel(r.ctx)
	defer hangUp()
	response, err := ask(unread, http.MethodPost, "/api/jolokia", "["+strings.Repeat(search+",", 50)+search+"]")
	r.must(err)
	defer response.Body.Close()
	briefly, cancel := context.WithTimeout(r.ctx, 300*time.Millisecond)
	defer cancel()
	if response, err := ask(briefly, http.MethodGet, "/admin/xml/queues.jsp", ""); err == nil {
		response.Body.Close()
		t.Error("a second listing did not wait for the first")
	} else if !errors.Is(err, context.DeadlineExceeded) {
		t.Error(err)
	}

	// The API, and a bean that needs no listing, do not wait.
	if list := get[api.List[api.Destination]](r, "/queues", nil); len(list.Items) != queues || list.Total != queues {
		t.Errorf("the API lists %d of %d queues", len(list.Items), list.Total)
	}
	r.wantJolokia(http.StatusOK, "0", fmt.Sprintf("read/%s%0700d/QueueSize", queueBean, 7))
	hangUp()
	if status, _, _ := r.raw(http.MethodGet, "/admin/xml/queues.jsp"); status != http.StatusOK {
		t.Errorf("afterwards a listing gets %d", status)
	}
}
