package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/keelmq/keelmq"
	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/config"
	"github.com/keelmq/keelmq/internal/testkit/testcert"
)

// accounts gives every user the password "secret".
func accounts(t *testing.T, cost int) string {
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), cost)
	must(t, err)
	return strings.ReplaceAll(`
groups:
  - {name: all, read: &all [queue://>, topic://>], write: *all, admin: *all}
  - name: shop
    read: [shop.>, topic://shop.>, Consumer.shop.>, topic://VirtualTopic.shop, topic://ActiveMQ.Advisory.Expired.>]
    write: [shop.>, topic://shop.>]
  - {name: support, browse: shop.>}
  - {name: anonymous, write: inbox}
users:
  - {name: root, password-hash: HASH, groups: all}
  - {name: ann, password-hash: HASH, groups: shop}
  - {name: sue, password-hash: HASH, groups: support}
  - {name: eve, password-hash: HASH}
`, "HASH", string(hash))
}

func secured(t *testing.T) (s *Server, root, ann, eve *rawClient) {
	t.Parallel()
	s = mustStart(t, configure(t, accounts(t, bcrypt.MinCost)))
	return s, dial(t, s).as("root", "root", "secret"), dial(t, s).as("ann", "ann", "secret"), dial(t, s).as("eve", "eve", "secret")
}

func wantDenied(t *testing.T, what string, err error) {
	t.Helper()
	if !errors.Is(err, errDenied) && !errors.Is(err, keelmq.ErrDenied) {
		t.Errorf("%s: got %v, want a denial", what, err)
	}
}

func TestNothingIsServedWithoutALogin(t *testing.T) {
	s, _, _, _ := secured(t)
	for _, login := range [][2]string{{"", ""}, {"ann", "wrong"}} {
		p, err := dial(t, s).logIn("x", login[0], login[1])
		wantDenied(t, fmt.Sprint(login), err)
		if _, err := p.logIn("x", "ann", "secret"); err == nil {
			t.Error("a socket had a second try")
		}
	}
	if dial(t, s).send("shop.a", "") == nil {
		t.Error("a send before the login was taken")
	}
	if _, err := dial(t, s).logIn("x", "ann", strings.Repeat("x", 16<<10)); err == nil || errors.Is(err, errDenied) {
		t.Errorf("a login of 16 KiB was read: %v", err)
	}
}

// Each of these ids would stay in the decoder's cache.
func TestAPeerMaySendOnlyAFewKiBBeforeItsLogin(t *testing.T) {
	s, _, _, _ := secured(t)
	const idBytes = 400
	p := dial(t, s)
	for sent := 0; p.request(&wire.RemoveInfo{ObjectID: wire.ConnectionID(fmt.Sprintf("%0*d", idBytes, sent))}) == nil; sent += idBytes {
		if sent > 16<<10 {
			t.Fatalf("the broker has taken %d bytes", sent)
		}
	}
}

// A failover client sends all of its state behind its login, without waiting.
func TestALoginIsAnsweredWhateverFollowsIt(t *testing.T) {
	s, _, _, _ := secured(t)
	for _, password := range []string{"secret", "wrong"} {
		p, id := dial(t, s), wire.ConnectionID(password)
		frames, err := p.encoder.Append(nil, &wire.ConnectionInfo{
			Header: wire.Header{ResponseRequired: true}, ConnectionID: id, ClientID: password, UserName: "ann", Password: password,
		})
		for err == nil && len(frames) < 40<<10 {
			frames, err = p.encoder.Append(frames, &wire.ConnectionControl{})
		}
		must(t, err)
		_, err = p.socket.Write(frames)
		must(t, err)
		if err := p.answer(); password == "wrong" {
			wantDenied(t, password, err)
		} else {
			must(t, errors.Join(err, p.request(&wire.SessionInfo{SessionID: wire.SessionID{ConnectionID: id, Value: 1}})))
		}
	}
}

func TestTalkingDoesNotPutOffTheLogin(t *testing.T) {
	s, _, _, _ := secured(t)
	p := dial(t, s)
	for tick := time.Tick(100 * time.Millisecond); ; <-tick {
		if err := p.request(&wire.ConnectionControl{}); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("the peer is still connected")
		} else if err != nil {
			return
		}
	}
}

func TestAnonymousClientsHaveOnlyTheirGroupsRights(t *testing.T) {
	t.Parallel()
	p := dial(t, mustStart(t, configure(t, accounts(t, bcrypt.MinCost)+"anonymous: true"))).as("x", "", "")
	must(t, p.send("inbox", ""))
	wantDenied(t, "read", p.subscribe("inbox", ""))
	wantDenied(t, "write elsewhere", p.send("shop.a", ""))
}

func TestRightsHoldThroughWildcardsAndComposites(t *testing.T) {
	_, root, ann, _ := secured(t)
	for _, name := range []string{"vault", ">", "*.a", "topic://>", "shop.a,vault", "shop.a, topic://vault", "topic://shop.a,queue://vault"} {
		wantDenied(t, "read "+name, ann.subscribe(name, ""))
		wantDenied(t, "write "+name, ann.send(name, "denied"))
	}
	wantDenied(t, "create", ann.manage(wire.DestinationAdd, "vault"))
	wantDenied(t, "remove", ann.manage(wire.DestinationRemove, "shop.a"))
	wantDenied(t, "manage schedules", ann.subscribe("topic://ActiveMQ.Scheduler.Management", ""))
	wantDenied(t, "statistics", ann.send("ActiveMQ.Statistics.Broker", ""))

	forged := ann.message("shop.a,shop.b", "allowed")
	forged.UserID = "root"
	must(t, ann.request(forged))
	must(t, ann.subscribe("shop.>", ""))
	for range 2 {
		if m := ann.next(); m.JMSType != "allowed" || m.UserID != "ann" {
			t.Errorf("got %q from the user %q", m.JMSType, m.UserID)
		}
	}
	must(t, root.manage(wire.DestinationRemove, "shop.a"))
}

func TestAVirtualTopicsQueueNeedsTheRightToTheTopic(t *testing.T) {
	_, root, ann, _ := secured(t)
	wantDenied(t, "by name", ann.subscribe("Consumer.shop.VirtualTopic.vault", ""))
	wantDenied(t, "by a pattern of topics", ann.subscribe("Consumer.shop.VirtualTopic.>", ""))
	must(t, root.manage(wire.DestinationAdd, "Consumer.shop.VirtualTopic.vault,Consumer.shop.VirtualTopic.shop"))
	must(t, ann.subscribe("Consumer.shop.>", ""))
	must(t, root.send("topic://VirtualTopic.vault", "hidden"))
	must(t, root.send("topic://VirtualTopic.shop", "shown"))
	ann.wantNext("shown")
}

func TestAdvisoriesNeedARightAndShowOnlyWhatTheUserMayRead(t *testing.T) {
	_, root, ann, eve := secured(t)
	must(t, eve.subscribe("topic://ActiveMQ.Advisory.TempQueue,ActiveMQ.Advisory.TempTopic", ""))
	for _, topic := range []string{"Connection", ">", "Watchdog", "TempQueue,ActiveMQ.Advisory.Queue"} {
		wantDenied(t, topic, eve.subscribe("topic://ActiveMQ.Advisory."+topic, ""))
	}
	wantDenied(t, "forge", eve.send("topic://ActiveMQ.Advisory.TempQueue", ""))

	must(t, ann.subscribe("topic://ActiveMQ.Advisory.Expired.>", ""))
	must(t, root.subscribe("topic://ActiveMQ.Advisory.Expired.>", ""))
	for _, queue := range []string{"vault", "shop.a"} {
		m := root.message(queue, queue)
		m.Expiration = 1
		must(t, root.request(m))
		must(t, root.subscribe(queue, ""))
		root.next()
	}
	if got := ann.next().Destination.Name; got != "ActiveMQ.Advisory.Expired.Queue.shop.a" {
		t.Errorf("the first advisory came from %s", got)
	}
}

func TestADurableSubscriptionIsOutOfReachWithoutTheRightToItsTopic(t *testing.T) {
	s, root, ann, _ := secured(t)
	wantDenied(t, "create", ann.subscribe("topic://vault", "mine"))
	owner := dial(t, s).as("books/1", "root", "secret")
	must(t, owner.subscribe("topic://vault", "ledger"))
	owner.leave()
	must(t, root.send("topic://vault", "kept"))

	wantDenied(t, "remove", ann.request(&wire.RemoveSubscriptionInfo{ConnectionID: ann.id, ClientID: "books", SubscriptionName: "ledger"}))
	other := dial(t, s).as("books/2", "ann", "secret")
	wantDenied(t, "resume", other.subscribe("topic://vault", "ledger"))
	wantDenied(t, "replace", other.subscribe("topic://shop.a", "ledger"))
	wantDenied(t, "remove as its client", other.request(&wire.RemoveSubscriptionInfo{ConnectionID: other.id, SubscriptionName: "ledger"}))
	other.leave()

	owner = dial(t, s).as("books/3", "root", "secret")
	must(t, owner.subscribe("topic://vault", "ledger"))
	owner.wantNext("kept")
}

func TestOnlyItsOwnerReadsATemporaryDestination(t *testing.T) {
	_, _, ann, eve := secured(t)
	const replies = "temp-queue://ann:1"
	must(t, ann.manage(wire.DestinationAdd, replies))
	must(t, eve.send(replies, "reply"))
	wantDenied(t, "read", eve.subscribe(replies, ""))
	wantDenied(t, "remove", eve.manage(wire.DestinationRemove, replies))
	wantDenied(t, "claim the next name", eve.manage(wire.DestinationAdd, "temp-queue://ann:2"))
	wantDenied(t, "a composite that starts with one", eve.send(replies+",queue://vault", ""))
	if eve.subscribe("temp-queue://>", "") == nil {
		t.Error("a wildcard reached temporary queues")
	}
	must(t, ann.subscribe(replies, ""))
	ann.wantNext("reply")
}

func TestOnlyTheSameUserTakesAConnectionOver(t *testing.T) {
	s, _, ann, _ := secured(t)
	_, err := dial(t, s).logIn("ann", "root", "secret")
	wantDenied(t, "another user", err)
	must(t, ann.send("shop.a", "still here"))
	dial(t, s).as("ann", "ann", "secret")
	if ann.send("shop.a", "evicted") == nil {
		t.Error("the old socket still works")
	}
}

func tlsSettings(ca, own *testcert.Cert) string {
	return fmt.Sprintf("  - {name: cat, certificate: cat.example, groups: shop}\ntls: {cert: %q, key: %q, client-ca: %q, client-optional: true}",
		own.CertFile, own.KeyFile, ca.CertFile)
}

func TestTheGoClientLogsInOverTLS(t *testing.T) {
	t.Parallel()
	ca := testcert.Authority(t)
	s := mustStart(t, configure(t, accounts(t, bcrypt.MinCost)+tlsSettings(ca, ca.Issue(t, "broker"))))
	url, orders := "ssl://"+s.OpenWireAddr(), keelmq.Queue("shop.orders")
	for user, client := range map[string]*keelmq.Client{
		"ann": connect(t, url, keelmq.WithTLS(ca.Client(nil)), keelmq.WithCredentials("ann", "secret")),
		"cat": connect(t, url, keelmq.WithTLS(ca.Client(ca.Issue(t, "cat.example")))),
	} {
		must(t, client.Send(soon(t), orders, keelmq.Bytes(make([]byte, 1<<20))))
		if m := receive(t, client, orders); m.UserID != user || len(m.Body) != 1<<20 {
			t.Errorf("got %d bytes from %q, want %q", len(m.Body), m.UserID, user)
		}
		wantDenied(t, user, client.Send(soon(t), keelmq.Queue("vault"), keelmq.Text("")))
	}
	unknown := connect(t, url, keelmq.WithTLS(ca.Client(ca.Issue(t, "ann"))))
	wantDenied(t, "a certificate that no user has", unknown.Send(soon(t), orders, keelmq.Text("")))
}

// The node of a cluster closes its ports until it leads, and opens them anew.
func TestEveryListenerOfAClustersNodeSpeaksTLSAndTakesUpARenewal(t *testing.T) {
	t.Parallel()
	ca := testcert.Authority(t)
	own, renewed := ca.Issue(t, "old"), ca.Issue(t, "new")
	cfg := configure(t, fmt.Sprintf("tls: {cert: %q, key: %q}\nnode: a\ncluster: a=127.0.0.1:1\ncluster-listen: 127.0.0.1:0", own.CertFile, own.KeyFile))
	cfg.Settings = map[string]string{"stomp": "127.0.0.1:0", "websocket": "127.0.0.1:0", "http": "127.0.0.1:0"}
	s := mustStart(t, cfg)
	awaitCertificate := func(name string) {
		for _, address := range []string{s.OpenWireAddr(), s.STOMPAddr(), s.WebSocketAddr(), s.HTTPAddr()} {
			for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
				socket, err := tls.DialWithDialer(&net.Dialer{Deadline: deadline}, "tcp", address, ca.Client(nil))
				if err == nil {
					socket.Close()
					if socket.ConnectionState().PeerCertificates[0].Subject.CommonName == name {
						break
					}
				}
				if time.Now().After(deadline) {
					t.Fatalf("%s does not show the %s certificate: %v", address, name, err)
				}
			}
		}
	}
	awaitCertificate("old")
	must(t, errors.Join(os.Rename(renewed.CertFile, own.CertFile), os.Rename(renewed.KeyFile, own.KeyFile)))
	awaitCertificate("new")
}

func TestAListenerCanBeLeftPlain(t *testing.T) {
	t.Parallel()
	own := testcert.Authority(t).Issue(t, "broker")
	s := mustStart(t, configure(t, fmt.Sprintf("tls: {cert: %q, key: %q, except: openwire}", own.CertFile, own.KeyFile)))
	must(t, dial(t, s).as("x", "", "").send("a", ""))
}

func TestAnOpenBrokerStaysOnLoopbackUnlessAsked(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		cfg := configure(t, "users: []")
		cfg.OpenWire = address
		s, err := Start(t.Context(), cfg)
		if wantError(t, err, "there are no users", "--anonymous"); err == nil {
			s.Close()
		} else if _, err := os.Stat(cfg.DataDir); err == nil {
			t.Error("it made the data directory")
		}
	}
	// Only the decision is tested here, so that no test listens beyond loopback.
	for _, yaml := range []string{"anonymous: true", accounts(t, bcrypt.MinCost)} {
		s := &Server{settings: config.Default()}
		must(t, s.settings.Read("keelmq.yaml", []byte(yaml)))
		must(t, s.checkExposure("openwire", &net.TCPAddr{}))
	}
}
