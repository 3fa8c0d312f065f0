package amqp

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/auth"
	wire "github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/transport"
)

const (
	// idleTimeout is what the broker announces. It hangs up after twice as long, as the specification advises.
	idleTimeout = 15 * time.Second
	// minKeepAlivePeriod bounds the empty frames that a client can ask for.
	minKeepAlivePeriod = 25 * time.Millisecond
	// maxWrittenFrameBytes cuts a large message even for a client that takes frames of any size.
	maxWrittenFrameBytes = 1 << 20
	maxChannel           = 32767

	soleConnection = "sole-connection-for-container"
)

var capabilities = []string{"ANONYMOUS-RELAY", "DELAYED_DELIVERY", "SHARED-SUBS", soleConnection}

// credentials is the outcome of a login. A refusal that is not about the credentials is told in the open frame, since SASL cannot carry its reason.
type credentials struct {
	info model.ConnInfo
	err  error
}

// Open implements transport.Protocol.
func (c *connection) Open() error {
	c.frames.LimitBytes = transport.LoginFrameBytes + c.Shared.TokenBytes()
	header, err := c.frames.ReadProtocolHeader()
	var login *credentials
	if err == nil && header == wire.SASLProtocolHeader {
		if login, err = c.negotiateSASL(); err == nil {
			header, err = c.frames.ReadProtocolHeader()
		}
	}
	if err != nil {
		return err
	}
	if header != wire.ProtocolHeader {
		supported := wire.SASLProtocolHeader
		if login != nil {
			supported = wire.ProtocolHeader
		}
		return errors.Join(errProtocolHeader(header), c.write([]byte(supported)))
	}
	if err := c.write([]byte(wire.ProtocolHeader)); err != nil {
		return err
	}
	open, err := readHandshake[*wire.Open](c, wire.AMQPType, "open")
	if err != nil {
		return c.refuse(err, closeError(err))
	}
	if login == nil {
		login = c.logIn(transport.Login{})
	}
	if err := c.open(open, login); err != nil {
		return c.refuse(err, errorOf(err))
	}
	c.frames.LimitBytes, c.Reader.Silence, c.SparseKeepAlives = wire.MaxFrameBytes, 2*idleTimeout, true
	var period time.Duration
	if open.IdleMillis > 0 { // an empty frame comes two periods after the last frame
		period = max(time.Duration(open.IdleMillis)*time.Millisecond/4, minKeepAlivePeriod)
	}
	return c.EndHandshake(period, outgoing{kind: keepAliveItem})
}

func errProtocolHeader(header string) error {
	switch {
	case len(header) < len(wire.ProtocolHeader):
		return errors.New("the peer does not speak AMQP")
	case header[4] == 2:
		return errors.New("the peer asks to change to TLS within AMQP: connect with TLS from the start, to a listener that has it")
	case header[5] != 1 || header[4] == 1:
		return errors.New("the peer speaks AMQP 0-9-1 or an earlier version, as RabbitMQ's clients do: use a client for AMQP 1.0")
	}
	return fmt.Errorf("the protocol header %q is not one of AMQP 1.0", header)
}

// write is for the handshake, before anything is queued.
func (c *connection) write(frames []byte) error {
	_, err := c.Socket.Write(frames)
	return err
}

func (c *connection) writeFrame(t wire.FrameType, p wire.Performative) error {
	return c.write(wire.AppendFrame(nil, t, 0, p, nil))
}

// readHandshake reads a frame that must be a P. Its errors quote nothing, since a frame may hold a password.
func readHandshake[P wire.Performative](c *connection, t wire.FrameType, name string) (want P, err error) {
	var f wire.Frame
	for len(f.Body) == 0 {
		if f, err = c.frames.Next(); err != nil {
			return want, err
		}
	}
	kind, fields, _, err := wire.SplitBody(f.Body)
	if err != nil {
		return want, err
	}
	p, err := wire.Decode(kind, fields)
	want, ok := p.(P)
	if err == nil && (!ok || f.Type != t) {
		err = wire.IllegalState.Errorf("the client sent %v in place of %s", kind, name)
	}
	return want, err
}

func (c *connection) logIn(login transport.Login) *credentials {
	info, err := c.LogIn(login)
	return &credentials{info, err}
}

// negotiateSASL returns an error unless the exchange has ended with the outcome "ok".
func (c *connection) negotiateSASL() (*credentials, error) {
	mechanisms := []string{"PLAIN", "ANONYMOUS"}
	// Clients prefer EXTERNAL even if they have a password. So offer it only for a certificate that stands for a user.
	if c.HasCertificate() {
		if holder, err := c.CertificateUser(); model.CodeOf(err) != model.Denied && holder != auth.Anonymous {
			mechanisms = slices.Insert(mechanisms, 0, "EXTERNAL")
		}
	}
	if err := errors.Join(c.write([]byte(wire.SASLProtocolHeader)), c.writeFrame(wire.SASLType, &wire.SASLMechanisms{Names: mechanisms})); err != nil {
		return nil, err
	}
	login, err := c.readLogin(mechanisms)
	if err == nil {
		checked := c.logIn(login)
		if err = checked.err; model.CodeOf(err) != model.Denied {
			return checked, c.writeFrame(wire.SASLType, &wire.SASLOutcome{Code: wire.SASLOK})
		}
	}
	if model.CodeOf(err) == model.Denied || closeError(err) != nil {
		_ = c.writeFrame(wire.SASLType, &wire.SASLOutcome{Code: wire.SASLAuth}) // the log has the reason
	}
	return nil, err
}

func (c *connection) readLogin(offered []string) (login transport.Login, err error) {
	chosen, err := readHandshake[*wire.SASLInit](c, wire.SASLType, "sasl-init")
	switch {
	case err != nil:
		return login, err
	case !slices.Contains(offered, chosen.Mechanism):
		return login, model.Refuse(model.Denied, "the SASL mechanism %.20q is not one of %s", chosen.Mechanism, strings.Join(offered, ", "))
	case chosen.Mechanism == "ANONYMOUS":
		return login, nil
	case chosen.Mechanism == "EXTERNAL":
		return transport.Login{User: chosen.Response}, nil
	}
	response := chosen.Response
	if response == "" {
		if err := c.writeFrame(wire.SASLType, &wire.SASLChallenge{}); err != nil {
			return login, err
		}
		late, err := readHandshake[*wire.SASLResponse](c, wire.SASLType, "sasl-response")
		if err != nil {
			return login, err
		}
		response = late.Data
	}
	switch parts := strings.SplitN(response, "\x00", 3); {
	case len(parts) < 3:
		return login, model.Refuse(model.Denied, "the response for SASL PLAIN is not a user name and a password, each after a NUL")
	case parts[0] != "" && parts[0] != parts[1]:
		return login, model.Refuse(model.Denied, "SASL PLAIN asks to act for another user, which KeelMQ does not allow")
	default:
		return transport.Login{User: parts[1], Password: parts[2]}, nil
	}
}

// open opens the session, and queues the broker's open frame.
func (c *connection) open(open *wire.Open, login *credentials) error {
	if open.MaxFrameBytes < wire.MinFrameBytes {
		return wire.InvalidField.Errorf("max-frame-size is %d, and the least is %d", open.MaxFrameBytes, wire.MinFrameBytes)
	}
	c.frameBytes, c.channelMax = int(min(open.MaxFrameBytes, maxWrittenFrameBytes)), min(open.ChannelMax, maxChannel)
	if login.err != nil {
		return login.err
	}
	if err := c.AwaitLeader(); err != nil {
		return wire.ConnectionForced.Errorf("this node is not serving clients: %v", err)
	}
	c.id = "ID:amqp-" + rand.Text()
	info := login.info
	info.ID, info.ClientID, info.Protocol = c.id, cmp.Or(open.ContainerID, c.id), "amqp"
	info.SharesClientID = !slices.Contains(open.Desired, soleConnection)
	answer := c.openFrame(c.failoverList())
	if len(wire.AppendFrame(nil, wire.AMQPType, 0, answer, nil)) > c.frameBytes {
		answer = c.openFrame(nil)
	}
	return c.OpenSessionAs(info, func() error {
		c.Session.Memory().Add(connectionBytes)
		c.Session.OnAbort(c.tellAborted)
		c.queue(outgoing{kind: frameItem, frame: answer})
		return nil
	})
}

// openFrame takes the value of failover-server-list, which may be nil.
func (c *connection) openFrame(failoverList wire.Value) *wire.Open {
	properties := wire.BeginCompound(nil)
	for _, p := range [...][2]string{
		{"product", "KeelMQ"}, {"version", c.Shared.Version}, {"queue-prefix", model.Queue.Prefix()}, {"topic-prefix", model.Topic.Prefix()},
	} {
		properties.AddSymbol(p[0])
		properties.AddString(p[1])
	}
	if failoverList != nil {
		properties.AddSymbol("failover-server-list")
		properties.AddValue(failoverList)
	}
	return &wire.Open{
		ContainerID: c.Shared.BrokerName(), MaxFrameBytes: wire.MaxFrameBytes, ChannelMax: c.channelMax,
		IdleMillis: uint32(idleTimeout.Milliseconds()), Offered: capabilities, Properties: properties.EndMap(),
	}
}

// failoverList describes the cluster's other nodes as Qpid JMS reads them. It returns nil if there are none.
func (c *connection) failoverList() wire.Value {
	members := c.Members()
	if len(members) == 0 {
		return nil
	}
	list := wire.BeginCompound(nil)
	for _, member := range members {
		list.Add(appendMember(list.Buf, member))
	}
	return list.EndList()
}

func appendMember(dst []byte, member *url.URL) []byte {
	host := member.Hostname()
	port, _ := strconv.ParseUint(member.Port(), 10, 16) // the settings have checked it
	fields := wire.BeginCompound(dst)
	fields.AddSymbol("network-host")
	fields.AddString(host)
	fields.AddSymbol("port")
	fields.Add(wire.AppendInt(fields.Buf, int32(port)))
	fields.AddSymbol("scheme")
	fields.AddString(member.Scheme)
	fields.AddSymbol("hostname")
	fields.AddString(host)
	if member.Path != "" {
		fields.AddSymbol("path")
		fields.AddString(member.Path)
	}
	return fields.EndMap()
}

// refuse tells the client why its connection is not opened, unless told is nil. It returns the reason.
func (c *connection) refuse(reason error, told *wire.Error) error {
	if told == nil {
		return reason
	}
	// The property tells Qpid JMS and NMS.AMQP to wait for the close frame.
	properties := wire.BeginCompound(nil)
	properties.AddSymbol("amqp:connection-establishment-failed")
	properties.AddFlag(true)
	open := &wire.Open{ContainerID: c.Shared.BrokerName(), MaxFrameBytes: wire.MaxFrameBytes, ChannelMax: maxChannel, Properties: properties.EndMap()}
	if c.writeFrame(wire.AMQPType, open) == nil {
		_ = c.writeFrame(wire.AMQPType, &wire.Close{Error: c.fitted(told)}) // the log says it too
	}
	return reason
}
