package config

import (
	"errors"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

// packaged returns the .deb's file: as it is installed, with its defaults uncommented, and with its examples too.
func packaged(t *testing.T) (installed, defaults, all string) {
	text, err := os.ReadFile("../../packaging/keelmq.yaml")
	before, _, found := strings.Cut(string(text), "---- Examples ----")
	if err != nil || !found {
		t.Fatalf("the file cannot be read, or has no examples: %v", err)
	}
	comment := regexp.MustCompile(`(?m)^#`)
	return string(text), comment.ReplaceAllString(before, ""), comment.ReplaceAllString(string(text), "")
}

func onLargeMachine(t *testing.T, text string) *Config {
	t.Helper()
	unlimited := func() (uint64, error) { return 0, errors.ErrUnsupported }
	c := Default()
	c.Memory = defaultMemory(unlimited, unlimited)
	if err := errors.Join(c.Read("/etc/keelmq/keelmq.yaml", []byte(text)), c.Check()); err != nil {
		t.Fatal(err)
	}
	return c
}

func TestPackagedFileIsTrueToTheDefaults(t *testing.T) {
	installed, defaults, _ := packaged(t)
	want := onLargeMachine(t, "data: /var/lib/keelmq")
	if got := onLargeMachine(t, installed); !reflect.DeepEqual(got, want) {
		t.Errorf("as installed it gives\n%+v, want\n%+v", got, want)
	}
	got := onLargeMachine(t, defaults)
	// Package broker has the defaults of these, for which a Config holds zero.
	if got, want := got.Broker(), want.Broker(); got.Limits != want.Limits || !reflect.DeepEqual(got.VirtualTopics, want.VirtualTopics) {
		t.Errorf("it gives %+v and %+v, want %+v and %+v", got.Limits, got.VirtualTopics, want.Limits, want.VirtualTopics)
	}
	if got, want := got.AllListeners(), want.AllListeners(); !reflect.DeepEqual(got, want) {
		t.Errorf("its listeners are %+v, want %+v", got, want)
	}
	got.OpenWire, got.STOMP, got.AMQP, got.MQTT, got.WebSocket, got.HTTP = "", "", "", "", "", ""
	got.Limits, got.VirtualTopics = Limits{}, nil
	if !reflect.DeepEqual(got, want) {
		t.Errorf("its defaults are\n%+v, want\n%+v", got, want)
	}
}

func TestPackagedFileShowsEverySettingInAValidForm(t *testing.T) {
	_, _, all := packaged(t)
	// The list of listeners takes the place of these keys, whose form the test above checks.
	shortForms := regexp.MustCompile(`(?m)^(openwire|stomp|amqp|mqtt|websocket|http):.*`)
	if _, err := onLargeMachine(t, shortForms.ReplaceAllString(all, "")).Self(); err != nil {
		t.Error(err)
	}
	for _, key := range keysOf(reflect.TypeFor[Config]()) {
		if !strings.Contains(all, "\n"+key+":") {
			t.Errorf("packaging/keelmq.yaml does not show %s", key)
		}
	}
}
