package protocol_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keelmq/keelmq"
)

const impatient, ruthless = "queue://impatient", "queue://ruthless"

// takeBack consumes a message that an aborted consumer has held. Its own consumer may be aborted too, on a loaded machine.
func (r *rig) takeBack(from, body string) {
	r.Helper()
	c := r.subscriber(from)
	r.gets(c, body, true)
	c.hangUp()
}

func TestAbortedConsumerLearnsWhyAndLosesNothing(t *testing.T) {
	for _, d := range drivers {
		if d.lacks&consuming != 0 {
			continue
		}
		t.Run(d.name+"/consumer", func(t *testing.T) {
			t.Parallel()
			r := newRig(t, d)
			c := r.subscriber(impatient)
			r.send(impatient, "a")
			held := r.gets(c, "a", false)
			_, err := c.receive()
			r.refused(err, "aborted a slow consumer of queue://impatient.*slow-consumer.ack-timeout")
			r.refused(c.accept(held), "aborted the consumer|unexpected ACK|without the outcome")
			r.ok(c.send(message{to: orders, body: "the connection still works"}))
			if !r.logged("aborted a slow consumer") || !strings.Contains(r.metrics(), "\nkeelmq_slow_consumers_aborted_total 1\n") {
				t.Error("the abort was not logged, or not counted once")
			}
			r.takeBack(impatient, "a")
		})
		t.Run(d.name+"/connection", func(t *testing.T) {
			t.Parallel()
			r := newRig(t, d)
			c := r.subscriber(ruthless)
			r.send(ruthless, "a")
			r.gets(c, "a", false)
			_, err := c.receive()
			r.refused(err, "closed the connection of a slow consumer of queue://ruthless")
			_, err = c.receive()
			r.refused(err, "EOF|closed|reset")
			r.takeBack(ruthless, "a")
		})
	}
}

func (r *rig) metrics() string {
	request := must(http.NewRequestWithContext(r.Context(), http.MethodGet, "http://"+r.server.HTTPAddr()+"/metrics", nil))
	request.SetBasicAuth(admin, password)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	r.ok(err)
	defer response.Body.Close()
	return string(must(io.ReadAll(response.Body)))
}

func TestGoConsumerGoesOnAfterAnAbort(t *testing.T) {
	for _, queue := range []string{"impatient", "ruthless"} {
		t.Run(queue, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, openWire)
			logger := keelmq.WithLogger(slog.New(slog.DiscardHandler))
			client := must(keelmq.New("failover:(tcp://"+admin+":"+password+"@"+r.server.OpenWireAddr()+")", logger))
			defer client.Close()
			r.send("queue://"+queue, "a")

			ctx, stop := context.WithTimeout(t.Context(), patience)
			defer stop()
			var calls atomic.Int32
			var cause error
			r.ok(client.Consume(ctx, keelmq.Queue(queue), func(ctx context.Context, _ *keelmq.Message) error {
				if calls.Add(1) > 1 {
					stop()
					return nil
				}
				select {
				case <-ctx.Done():
				case <-time.After(patience):
				}
				cause = context.Cause(ctx)
				return cause
			}))
			r.refused(cause, "slow-consumer.ack-timeout")
			if calls.Load() < 2 {
				t.Error("the message did not come again")
			}
		})
	}
}
