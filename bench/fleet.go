package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A fleet is many MQTT devices. Each has a persistent session and subscribes to a topic of its own, again after each login.
type fleet struct {
	size      int
	addresses []string
	// tls is nil for plain TCP.
	tls            *tls.Config
	user, password string

	running sync.WaitGroup
	// logins counts the times that a device has logged in and subscribed, and lostSessions those after which it had no session.
	logins, lostSessions, received atomic.Int64
	lastError                      atomic.Pointer[error]
}

// devicesPerAddress keeps each source address well within the ephemeral ports.
const devicesPerAddress = 5000

// start connects all devices at once. They stay connected until ctx ends.
func (f *fleet) start(ctx context.Context) {
	for i := range f.size {
		f.running.Go(func() {
			for returning := false; ctx.Err() == nil; {
				for _, address := range f.addresses {
					connected, err := f.connectDevice(ctx, i, address, returning)
					if returning = returning || connected; !errors.Is(err, syscall.ECONNREFUSED) {
						f.lastError.Store(&err)
					}
				}
				time.Sleep(rand.N(time.Second))
			}
		})
	}
}

// dial returns a client that is closed when ctx ends.
func (f *fleet) dial(ctx context.Context, source int, address string, login mqttLogin) (c *mqttClient, sessionPresent bool, err error) {
	dialer := net.Dialer{
		Timeout: patience, LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, byte(2+source))},
		// Choose the port when connecting. A bind would search all ports that are in use.
		Control: func(_, _ string, raw syscall.RawConn) (err error) {
			closed := raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1) })
			return errors.Join(closed, err)
		},
	}
	plain, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, false, err
	}
	context.AfterFunc(ctx, func() { _ = plain.Close() })
	socket := plain
	if f.tls != nil {
		socket = tls.Client(plain, f.tls)
	}
	if err := socket.SetDeadline(time.Now().Add(patience)); err != nil {
		return nil, false, err
	}
	login.user, login.password = f.user, f.password
	return logInToMQTT(socket, login, 128)
}

func deviceTopic(i int) string { return fmt.Sprintf("devices/%d/commands", i) }

// connectDevice returns when the device's connection has failed.
func (f *fleet) connectDevice(ctx context.Context, i int, address string, returning bool) (connected bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c, present, err := f.dial(ctx, i/devicesPerAddress, address, mqttLogin{clientID: fmt.Sprint("device-", i), persistent: true})
	if err == nil {
		err = c.subscribe(deviceTopic(i), 1)
	}
	if err != nil {
		return false, err
	}
	if f.logins.Add(1); returning && !present {
		f.lostSessions.Add(1)
	}
	for err == nil {
		var first byte
		if err = c.SetDeadline(time.Now().Add(mqttKeepAlive / 2)); err == nil {
			first, err = c.next()
		}
		if errors.Is(err, os.ErrDeadlineExceeded) && c.SetDeadline(time.Time{}) == nil {
			_, err = c.Write(appendPacket(nil, mqttPingReq))
		} else if first&0xf0 == mqttPublish {
			_, err = c.Write(c.appendAck(nil, first))
			f.received.Add(1)
		}
	}
	return true, err
}

// commandEach publishes one message to every device, and waits until all have arrived.
func (f *fleet) commandEach(ctx context.Context, address string) error {
	const publishers = 50
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	want, failures := f.received.Load()+int64(f.size), make([]error, publishers)
	var publishing sync.WaitGroup
	for n := range publishers {
		publishing.Go(func() {
			c, _, err := f.dial(ctx, 0, address, mqttLogin{clientID: fmt.Sprint("commander-", n)})
			for i := n; err == nil && i < f.size; i += publishers {
				if err = c.SetDeadline(time.Now().Add(patience)); err == nil {
					err = c.publish(appendPublish(nil, deviceTopic(i), 1, []byte("report")))
				}
			}
			failures[n] = err
		})
	}
	if publishing.Wait(); errors.Join(failures...) != nil {
		return errors.Join(failures...)
	}
	return f.await(ctx, "messages have arrived", &f.received, want)
}

// fleetPatience is twice the time in which a fleet should be back.
const fleetPatience = 2 * time.Minute

func (f *fleet) await(ctx context.Context, what string, count *atomic.Int64, want int64) error {
	for deadline := time.Now().Add(fleetPatience); count.Load() < want; time.Sleep(10 * time.Millisecond) {
		if ctx.Err() != nil || time.Now().After(deadline) {
			err := fmt.Errorf("only %d of %d %s", count.Load(), want, what)
			if last := f.lastError.Load(); last != nil {
				err = fmt.Errorf("%w, and a device's last error was: %w", err, *last)
			}
			return err
		}
	}
	return nil
}
