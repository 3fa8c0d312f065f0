//go:build interop

package migrate

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/testkit/amqptest"
)

func amqpMessagesLoseNoValueOnActiveMQ(t *testing.T, activemq string) {
	keel := startWithAMQP(t)
	sendAMQP(t, keel, "amqp.plain", amqptest.Message{Text: "plain"})
	sendAMQP(t, keel, "amqp.nested", nested())
	var log strings.Builder
	r := route{keel.OpenWireAddr(), activemq}
	cfg := r.config(t, "amqp.>")
	cfg.Logger = slog.New(slog.NewTextHandler(&log, nil))
	_, err := Run(t.Context(), cfg)
	if must(t, err); !strings.Contains(log.String(), "as JMS messages") || !strings.Contains(log.String(), "stay in AMQP's encoding") {
		t.Errorf("the run has said only %q", log.String())
	}
	c := connect(t, activemq)
	if text := c.takeText("amqp.plain"); text != "plain" {
		t.Errorf("JMS gets the text %q", text)
	}
	c.logOut()
	r.back().run(t, "amqp.nested")
	wantNested(t, takeAMQP(t, keel, "amqp.nested", amqp.Accepted))
}
