package rights_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/activemq"
	"github.com/keelmq/keelmq/internal/broker/inspect"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/model/selector"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/testkit/sim"
)

// byGroup lets the group "all" do everything, and knows no local user. Any other login may use the scheduler's
// service, and the queue "replies".
type byGroup struct{}

func (byGroup) HasPower(*model.Principal, model.Power) bool { return false }
func (byGroup) Admits(*model.Principal) error               { return nil }

func (byGroup) Allows(who *model.Principal, _ string, _ model.Action, d model.Destination) bool {
	return slices.Contains(who.Groups, "all") || who.Source != model.LocalSource && (d == model.SchedulerManagement || d.Name == "replies")
}

type rig struct {
	*sim.Node
	t   *testing.T
	cfg sim.Config
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, cfg: sim.Config{FS: vfs.NewMem(), Broker: activemq.DefaultConfig(64 << 20), HoldBytes: 1 << 20, Fatal: t.Fatal}}
	r.cfg.Broker.BrokerID, r.cfg.Broker.Access = "ID:broker", byGroup{}
	r.open()
	t.Cleanup(func() { r.must(r.Close()) })
	r.do(func(b *broker.Broker) { b.SwitchFormat(func() {}) })
	return r
}

func (r *rig) open() {
	node, err := sim.Open(r.cfg)
	r.must(err)
	r.Node = node
}

func (r *rig) must(err error) {
	if r.t.Helper(); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) do(f func(*broker.Broker)) {
	r.Call(f)
	r.Wait(time.Second)
}

// client is a connection of a user from a directory.
type client struct {
	*rig
	id       string
	session  *session.Session
	sequence int64
	got      []model.Delivery
}

func (c *client) Deliver(d model.Delivery) bool {
	c.got = append(c.got, d)
	return true
}

func (*client) Resume()                   {}
func (*client) Evict(error)               {}
func (*client) Fits(*model.Delivery) bool { return true }
func (*client) Release(uint16)            {}

func (r *rig) connect(id, user string, groups ...string) *client {
	c, info := &client{rig: r, id: id}, model.ConnInfo{ID: id, ClientID: id, Device: id == "device"}
	info.SetPrincipal(model.Principal{Name: user, Source: model.LDAPSource, Groups: groups})
	r.do(func(b *broker.Broker) {
		var err error
		c.session, err = session.Open(b, info, c)
		r.must(err)
	})
	return c
}

func (c *client) message(to string, properties primitive.Map) *model.Message {
	encoded, err := primitive.AppendMap(nil, properties)
	c.must(err)
	c.sequence++
	return &model.Message{Header: model.Header{
		ID: model.MessageID{Producer: model.Handle{Connection: c.id}, Sequence: c.sequence}, Destination: model.ParseDestination(to, model.Queue),
		Properties: encoded, Persistent: true,
	}}
}

func (c *client) send(m *model.Message) error {
	outcome := errors.New("the send has no answer")
	c.do(func(*broker.Broker) {
		sender, err := c.session.OpenSenderWithoutResends()
		c.must(err)
		sender.Send(m, nil, session.Awaited, func(err error) { outcome = err })
	})
	return outcome
}

func (c *client) consume(from string) (receiver *session.Receiver) {
	c.sequence++
	c.do(func(*broker.Broker) {
		var err error
		receiver, err = c.session.OpenReceiver(model.ConsumerSpec{
			Handle: model.Handle{Connection: c.id, Value: c.sequence}, Destination: model.ParseDestination(from, model.Queue), Prefetch: 10,
		})
		c.must(err)
	})
	return receiver
}

func TestARequestHasTheRightsOfTheLoginThatSentIt(t *testing.T) {
	r := newRig(t)
	strong, weak := r.connect("strong", "ann", "all"), r.connect("weak", "ann")
	r.must(strong.send(strong.message("orders", primitive.Map{"AMQ_SCHEDULED_DELAY": primitive.Long(time.Hour.Milliseconds())})))
	strong.consume("replies")
	browse := func(c *client) *model.Message {
		m := c.message(model.SchedulerManagement.String(), primitive.Map{"AMQ_SCHEDULER_ACTION": primitive.String("BROWSE")})
		m.ReplyTo = model.Destination{Kind: model.Queue, Name: "replies"}
		return m
	}
	r.must(weak.send(browse(weak)))
	if err := weak.send(browse(strong)); err == nil || len(strong.got) != 0 {
		t.Errorf("a login without the right got %d replies, and under the other's id the answer %v", len(strong.got), err)
	}
	if r.must(strong.send(browse(strong))); len(strong.got) != 1 {
		t.Errorf("a login with the right got %d replies", len(strong.got))
	}
}

func TestAReplyIsDeadLetteredWithTheRightsOfASenderThatHasLeft(t *testing.T) {
	r := newRig(t)
	const replies = "temp-queue://owner:1"
	owner := r.connect("owner", "ann", "all")
	r.do(func(*broker.Broker) {
		r.must(owner.session.AddDestination(model.ParseDestination(replies, model.Queue)))
	})
	for _, sender := range []*client{r.connect("b", "bob", "all"), r.connect("e", "eve")} {
		r.must(sender.send(sender.message(replies, nil)))
		r.do(func(*broker.Broker) { sender.session.Drop() })
	}
	receiver := owner.consume(replies)
	r.do(func(*broker.Broker) {
		r.must(receiver.Reject(model.Range{First: owner.got[0].Ref(), Last: owner.got[1].Ref(), Count: 2}, nil, model.Rejection{Cause: "bad"}))
	})
	reader := r.connect("reader", "ann", "all")
	if reader.consume("ActiveMQ.DLQ"); len(reader.got) != 1 || reader.got[0].Message.UserID != "bob" {
		t.Errorf("the dead letters are %+v, want only bob's", reader.got)
	}
}

func TestAWillKeepsTheLatestGroupsOfItsLoginOverACrash(t *testing.T) {
	for group, want := range map[string]int{"all": 1, "another": 0} {
		r := newRig(t)
		device := r.connect("device", "ann", "all")
		r.do(func(*broker.Broker) {
			spec := model.DeviceSpec{CleanStart: true, Will: device.message("topic://wills", nil), KeepAlive: 20 * time.Second}
			_, err := device.session.OpenDevice(spec, device, func(bool) {})
			r.must(err)
		})
		r.do(func(b *broker.Broker) {
			b.Conn("device").Renew(model.Principal{Name: "ann", Source: model.LDAPSource, Groups: []string{group}})
		})
		r.must(r.Close())
		r.cfg.Now = r.Now()
		r.open()
		watcher := r.connect("watcher", "bob", "all")
		watcher.consume("topic://wills")
		if r.Wait(5 * time.Minute); len(watcher.got) != want {
			t.Errorf("in the group %s: got %d wills, want %d", group, len(watcher.got), want)
		}
	}
}

func TestASearchOfTheScheduleTellsNothingOfMessagesThatTheUserMayNotBrowse(t *testing.T) {
	r := newRig(t)
	sender := r.connect("sender", "ann", "all")
	for _, to := range []string{"replies", "payroll", "replies", "payroll", "replies"} {
		r.must(sender.send(sender.message(to, primitive.Map{
			"AMQ_SCHEDULED_DELAY": primitive.Long(time.Hour.Milliseconds()), "kind": primitive.String(to), "pay": primitive.Long(7),
		})))
	}
	search := func(text string) (bookmarks []inspect.Bookmark) {
		sel, err := selector.Parse(text)
		r.must(err)
		found := 0
		for at := (inspect.Bookmark{}); len(bookmarks) == 0 || at != (inspect.Bookmark{}); bookmarks = append(bookmarks, at) {
			r.do(func(b *broker.Broker) {
				eve := inspect.New(t.Context(), b, model.Principal{Name: "eve", Source: model.LDAPSource})
				eve.Schedule(model.Filter{Selector: sel}, at, 1, func(page inspect.MessagePage, err error) {
					r.must(err)
					at, found = page.Next, found+len(page.Messages)
				})
			})
		}
		if found != 3 {
			t.Errorf("%s: found %d messages, want 3", text, found)
		}
		return bookmarks
	}
	if right, wrong := search("kind = 'replies' OR pay = 7"), search("kind = 'replies' OR pay = 8"); !slices.Equal(right, wrong) {
		t.Errorf("a right guess gives the bookmarks %v, and a wrong one %v", right, wrong)
	}
}
