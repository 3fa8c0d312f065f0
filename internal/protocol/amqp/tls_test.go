package amqp_test

import (
	"crypto/tls"
	"fmt"
	"slices"
	"testing"

	goamqp "github.com/Azure/go-amqp"

	"github.com/keelmq/keelmq/internal/testkit/amqptest"
	"github.com/keelmq/keelmq/internal/testkit/testcert"
)

func TestCertificateLogsInWithEXTERNAL(t *testing.T) {
	ca := testcert.Authority(t)
	own := ca.Issue(t, "localhost")
	r := newRig(t, fmt.Sprintf("tls: {cert: %q, key: %q, client-ca: %q}", own.CertFile, own.KeyFile, ca.CertFile),
		`users: [{name: till, certificate: till.example, groups: [tills]}]`, `groups: [{name: tills, read: [orders], write: [orders]}]`)
	ctx := r.context()
	conn, err := goamqp.Dial(ctx, "amqps://"+r.AMQPAddr(), &goamqp.ConnOptions{
		TLSConfig: ca.Client(ca.Issue(t, "till.example")), SASLType: goamqp.SASLTypeExternal(""),
	})
	r.ok(err)
	defer conn.Close()
	s := must(conn.NewSession(ctx, nil))
	r.ok(must(s.NewSender(ctx, "orders", nil)).Send(ctx, durable(make([]byte, 300_000)), nil))
	if m := must(must(s.NewReceiver(ctx, "orders", nil)).Receive(ctx, nil)); m.Annotations["x-opt-JMSXUserID"] != "till" || len(m.GetData()) != 300_000 {
		t.Errorf("the message has %d bytes and the annotations %v", len(m.GetData()), m.Annotations)
	}

	// A client whose certificate stands for nobody must be left to use its password.
	stranger, err := amqptest.Open(must(tls.Dial("tcp", r.AMQPAddr(), ca.Client(ca.Issue(t, "stranger")))), amqptest.Options{Mechanism: "EXTERNAL"})
	stranger.HangUp()
	if err == nil || !slices.Equal(stranger.Mechanisms, []string{"PLAIN", "ANONYMOUS"}) {
		t.Errorf("a stranger is offered %q, and gets %v", stranger.Mechanisms, err)
	}
}
