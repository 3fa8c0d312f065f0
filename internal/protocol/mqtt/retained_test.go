package mqtt_test

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"golang.org/x/crypto/bcrypt"
)

func retaining(p *packets.Publish) *packets.Publish {
	p.Retain = true
	return p
}

func TestOneRuleConfinesEachDeviceToItsOwnTopics(t *testing.T) {
	t.Parallel()
	b := &broker{T: t, dir: t.TempDir()}
	b.ok(os.WriteFile(filepath.Join(b.dir, "keelmq.yaml"), fmt.Appendf(nil, `
stomp: 127.0.0.1:0
limits: {destinations: 1}
groups: [{name: devices, read: &own ["topic://d.%%client-id%%.>"], write: *own}]
users: [{name: admin, password-hash: %q, groups: [devices]}]`, must(bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost))), 0o600))
	b.start()
	t.Cleanup(func() { b.ok(b.Close()) })
	for _, id := range []string{"a", "a.b", "*"} {
		c := b.connect(lasting(id))
		if id == "*" {
			b.refused(c.Subscribe("d/*/#", 1), 0x87, "")
			b.refused(c.Subscribe("d/+/#", 1), 0x87, "")
			continue
		}
		b.ok(c.Publish(retaining(message("d/"+id+"/state", id, 1))))
		b.ok(c.Subscribe("d/"+id+"/#", 1))
		b.equal(b.gets(c, id).Retain, true)
		b.refused(c.Publish(message("d/other/state", "", 1)), 0x87, "may not write")
		b.refused(c.Subscribe("d/+/state", 1), 0x87, "")
	}
	b.refused(b.connect(lasting("a/state")).Publish(retaining(message("d/a/state", "forged", 1))), 0x87, "may not write")
	_, err := b.try(packets.Connect{ClientID: "w", WillFlag: true, WillTopic: "d/a/state", WillProperties: &packets.Properties{}})
	b.refused(err, 0x87, "")

	// The same rule holds for STOMP, where a send creates its topic.
	conn := must(net.Dial("tcp", b.STOMPAddr()))
	defer conn.Close()
	b.ok(conn.SetDeadline(time.Now().Add(patience)))
	fmt.Fprintf(conn, "CONNECT\nlogin:%s\npasscode:%s\nclient-id:s\n\n\x00", admin, password)
	answers := bufio.NewReader(conn)
	must(answers.ReadString(0))
	for i, want := range [][2]string{{"d.s.state", "RECEIPT"}, {"d.a.state", "may not write"}} {
		fmt.Fprintf(conn, "SEND\ndestination:/topic/%s\nreceipt:%d\n\n\x00", want[0], i)
		if answer := must(answers.ReadString(0)); !strings.Contains(answer, want[1]) {
			t.Errorf("a send to %s got %q", want[0], answer)
		}
	}
}

func TestManyRetainedMessagesComeInOrderBeforeLiveOnes(t *testing.T) {
	const many = 1200
	b := newBroker(t)
	publisher := b.client()
	var want []string
	for i := range many {
		want = append(want, fmt.Sprintf("%04d", i))
		b.ok(publisher.Post(retaining(message("r/"+want[i], want[i], 0))))
	}
	b.ok(publisher.Publish(retaining(message("r/z", "last", 1))))
	b.restart()
	for _, hello := range []packets.Connect{{}, lasting("stored")} {
		c := b.connect(hello)
		b.ok(c.Subscribe("r/#", 1))
		b.ok(b.client().Publish(message("r/0000", "live", 1)))
		b.equal(b.gets(c, append(want, "last")...).Retain, true)
		b.equal(b.gets(c, "live").Retain, false)
	}
	if metrics := b.get("/metrics"); !strings.Contains(metrics, "\nkeelmq_retained_messages 1201\n") || !strings.Contains(metrics, "\nkeelmq_retained_replayed_total 2402\n") {
		t.Errorf("the metrics are\n%s", metrics)
	}
}
