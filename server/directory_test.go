//go:build interop

package server

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"golang.org/x/crypto/bcrypt"

	"github.com/keelmq/keelmq/internal/testkit/amqptest"
	"github.com/keelmq/keelmq/internal/testkit/mqtttest"
	"github.com/keelmq/keelmq/internal/testkit/testldap"
)

// companySettings adds a directory to the usual accounts. It has bob in the group shop.
func companySettings(t *testing.T) (*testldap.Server, string) {
	ldap := testldap.Start(t)
	ldap.AddUser("bob", "bob's secret")
	ldap.AddGroup("shop", ldap.UserDN("bob"))
	return ldap, `
stomp: 127.0.0.1:0
amqp: 127.0.0.1:0
mqtt: 127.0.0.1:0
http: 127.0.0.1:0` + accounts(t, bcrypt.MinCost) + ldap.YAML() + "  timeout: 10s\n"
}

func getAs(t *testing.T, s *Server, path, user, password string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(soon(t), http.MethodGet, "http://"+s.HTTPAddr()+path, nil)
	must(t, err)
	request.SetBasicAuth(user, password)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(text)
}

// logInEverywhere returns each protocol's answer to a login.
func logInEverywhere(t *testing.T, s *Server, user, password string) map[string]error {
	t.Helper()
	answers := map[string]error{}
	p, err := dial(t, s).logIn("everywhere "+time.Now().String(), user, password)
	answers["openwire"] = err
	p.socket.Close()

	socket, err := net.Dial("tcp", s.STOMPAddr())
	must(t, err)
	defer socket.Close()
	must(t, socket.SetDeadline(time.Now().Add(patience)))
	_, err = io.WriteString(socket, "CONNECT\naccept-version:1.2\nlogin:"+user+"\npasscode:"+password+"\n\n\x00")
	must(t, err)
	frame, err := bufio.NewReader(socket).ReadString(0)
	if answers["stomp"] = err; !strings.HasPrefix(frame, "CONNECTED") {
		answers["stomp"] = errors.New(frame)
	}

	peer, err := amqptest.Dial(s.AMQPAddr(), amqptest.Options{User: user, Password: password})
	answers["amqp"] = err
	peer.HangUp()

	device, err := mqtttest.Dial(s.MQTTAddr(), &packets.Connect{ProtocolVersion: 5, CleanStart: true, Username: user, Password: []byte(password)})
	answers["mqtt"] = err
	device.Close()

	if status, body := getAs(t, s, "/api/v1/queues", user, password); status != http.StatusOK {
		answers["http"] = errors.New(http.StatusText(status) + ": " + body)
	}
	return answers
}

func TestADirectorysUserLogsInOnEveryProtocolWithItsGroupsRights(t *testing.T) {
	t.Parallel()
	_, settings := companySettings(t)
	s := mustStart(t, configure(t, settings))
	for protocol, err := range logInEverywhere(t, s, "BOB", "bob's secret") {
		if err != nil {
			t.Errorf("%s: %v", protocol, err)
		}
	}
	bob := dial(t, s).as("bob", "BOB", "bob's secret")
	wantDenied(t, "a send outside the group's rights", bob.send("payroll", ""))
	must(t, bob.send("shop.orders", "order"))
	must(t, bob.subscribe("shop.orders", ""))
	if sender := bob.next().UserID; sender != "bob" {
		t.Errorf("the message is from %q", sender)
	}
	_, metrics := getAs(t, s, "/metrics", "root", "secret")
	for _, want := range []string{`keelmq_ldap_logins_total{outcome="accepted"} 1`, `keelmq_ldap_logins_total{outcome="cached"} 5`, `keelmq_ldap_server_up{server="ldaps://`} {
		if !strings.Contains(metrics, want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
}

func TestADirectoryGivesNeitherALocalNameNorALoginWithoutAGroup(t *testing.T) {
	t.Parallel()
	ldap, settings := companySettings(t)
	for _, name := range []string{"root", "anonymous"} {
		ldap.AddUser(name, "theirs")
		ldap.AddMember("shop", ldap.UserDN(name))
	}
	ldap.AddUser("cleaner", "theirs")
	s := mustStart(t, configure(t, settings))
	for _, c := range []struct{ user, password, want string }{
		{"root", "theirs", "password is wrong"},
		{"ROOT", "theirs", "belongs to a user in the broker's own settings"},
		{"anonymous", "theirs", "belongs to a user in the broker's own settings"},
		{"cleaner", "theirs", "none of the broker's groups"},
		{"bob", "", "password is wrong"},
	} {
		t.Run(c.user, func(t *testing.T) {
			t.Parallel()
			_, err := dial(t, s).logIn(c.user, c.user, c.password)
			wantDenied(t, "the login", err)
			wantError(t, err, c.want)
		})
	}
}

func TestWhileTheDirectoryIsDownItsUsersAreToldToRetryAndLocalOnesWork(t *testing.T) {
	t.Parallel()
	ldap, settings := companySettings(t)
	ldap.Stop()
	s := mustStart(t, configure(t, settings))
	answers := logInEverywhere(t, s, "bob", "bob's secret")
	for _, protocol := range []string{"openwire", "stomp", "amqp", "mqtt", "http"} {
		if err := answers[protocol]; errors.Is(err, errDenied) || !strings.Contains(fmt.Sprint(err), "LDAP directory is not available") {
			t.Errorf("%s: %v", protocol, err)
		}
	}
	wantError(t, answers["http"], "Service Unavailable")
	must(t, dial(t, s).as("ann", "ann", "secret").send("shop.orders", ""))

	ldap.Restart()
	for ctx := soon(t); ; time.Sleep(50 * time.Millisecond) {
		if status, _ := getAs(t, s, "/api/v1/queues", "bob", "bob's secret"); status == http.StatusOK {
			break
		}
		must(t, ctx.Err())
	}
}
