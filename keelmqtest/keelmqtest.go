// Package keelmqtest runs a real KeelMQ broker for the length of one test.
//
//	client := keelmqtest.Start(t).Client()
package keelmqtest

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/config"
	"github.com/keelmq/keelmq/server"
)

// A Broker runs in the test's process, with its own loopback ports and temporary directory. Its methods fail the test
// if something goes wrong, so call them from the test's goroutine.
type Broker struct {
	t      testing.TB
	config server.Config
	server *server.Server // nil while stopped
}

// Start starts a broker, and stops it when the test ends. Its warnings go to the test's log.
func Start(t testing.TB) *Broker {
	t.Helper()
	return StartWith(t, "")
}

// StartWith is Start for a broker with settings, which are the text of a YAML file such as
// "policies: [{queue: orders, max-messages: 10}]". See docs/configuration.md for the keys.
func StartWith(t testing.TB, settings string) *Broker {
	t.Helper()
	logger := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	const free = "127.0.0.1:0"
	b := &Broker{t: t, config: server.Config{DataDir: t.TempDir(), OpenWire: free, AMQP: free, MQTT: free, Logger: logger}}
	b.config.ConfigFile = filepath.Join(t.TempDir(), "keelmq.yaml")
	b.Configure(settings)
	var err error
	if b.server, err = server.Start(context.Background(), b.config); err != nil {
		t.Fatalf("keelmqtest: start the broker: %v", err)
	}
	b.config.OpenWire, b.config.AMQP, b.config.MQTT = b.server.OpenWireAddr(), b.server.AMQPAddr(), b.server.MQTTAddr()
	t.Cleanup(b.Stop)
	return b
}

// Configure replaces the broker's file of settings. Users, policies and the other live settings are in
// effect when it returns. The other keys take effect with the next Restart.
func (b *Broker) Configure(settings string) {
	b.t.Helper()
	err := os.WriteFile(b.config.ConfigFile, []byte(settings), 0o600)
	// A broker takes a file without this key for an accident, and keeps what it has stored. It reports any mistake itself.
	if file, loadErr := config.Default().Load(b.config.ConfigFile); err == nil && loadErr == nil && !slices.Contains(file.LiveKeys, "users") {
		err = os.WriteFile(b.config.ConfigFile, withoutUsers(settings), 0o600)
	}
	if err == nil && b.server != nil {
		err = b.server.Reload(context.Background())
	}
	if err != nil {
		b.t.Fatalf("keelmqtest: change the settings: %v", err)
	}
}

// withoutUsers gives valid settings the key "users", with an empty list.
func withoutUsers(settings string) []byte {
	var file yaml.Node
	if yaml.Unmarshal([]byte(settings), &file) != nil || len(file.Content) == 0 || file.Content[0].Kind != yaml.MappingNode {
		return []byte("users: []")
	}
	top := file.Content[0]
	top.Content = append(top.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: "users"}, &yaml.Node{Kind: yaml.SequenceNode})
	for i := 0; i < len(top.Content)-2; i += 2 {
		if top.Content[i].Value == "users" { // the key is there, and has no value
			top.Content = slices.Delete(top.Content, i, i+2)
		}
	}
	text, _ := yaml.Marshal(&file) // it was just parsed
	return text
}

// URL returns the broker's tcp:// URL, which does not change with a restart.
func (b *Broker) URL() string { return "tcp://" + b.config.OpenWire }

// AMQPAddr returns the host and port for AMQP 1.0 clients, which do not change with a restart.
func (b *Broker) AMQPAddr() string { return b.config.AMQP }

// MQTTAddr returns the host and port for MQTT clients, which do not change with a restart.
func (b *Broker) MQTTAddr() string { return b.config.MQTT }

// Client returns a new client of the broker, which is closed when the test ends. It logs to the test's
// log unless an option says otherwise.
func (b *Broker) Client(options ...keelmq.Option) *keelmq.Client {
	b.t.Helper()
	client, err := keelmq.New(b.URL(), append([]keelmq.Option{keelmq.WithLogger(b.config.Logger)}, options...)...)
	if err != nil {
		b.t.Fatalf("keelmqtest: %v", err)
	}
	b.t.Cleanup(func() {
		// A test may well end with the broker stopped and a send unconfirmed.
		if err := client.Close(); err != nil {
			b.t.Log(err)
		}
	})
	return client
}

// Stop stops the broker, if it is running, and keeps its data.
func (b *Broker) Stop() {
	b.t.Helper()
	if b.server == nil {
		return
	}
	if err := b.server.Close(); err != nil {
		b.t.Errorf("keelmqtest: stop the broker: %v", err)
	}
	b.server = nil
}

// Restart stops the broker, if it is running, and starts it again on the same ports and data.
func (b *Broker) Restart() {
	b.t.Helper()
	b.Stop()
	// While a port was free, the system may have given it to an outgoing connection.
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		running, err := server.Start(context.Background(), b.config)
		if err == nil {
			b.server = running
			return
		}
		if !errors.Is(err, syscall.EADDRINUSE) || time.Now().After(deadline) {
			b.t.Fatalf("keelmqtest: restart the broker: %v", err)
		}
	}
}
