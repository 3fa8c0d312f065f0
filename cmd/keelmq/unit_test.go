package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/config"
	"github.com/keelmq/keelmq/watchdog"
)

func TestSystemdUnitFitsTheBroker(t *testing.T) {
	unit, err := os.ReadFile("../../packaging/keelmq.service")
	if err != nil {
		t.Fatal(err)
	}
	value := func(key string) string {
		match := regexp.MustCompile(`(?m)^` + key + `=(.*)$`).FindSubmatch(unit)
		if match == nil {
			t.Fatalf("the unit has no %s", key)
		}
		return string(match[1])
	}
	cmd, flags, err := newRootCommand().Find(strings.Fields(value("ExecStart"))[1:])
	if err != nil || cmd.Name() != "serve" || cmd.ParseFlags(flags) != nil {
		t.Errorf("%q does not run a broker: %v", value("ExecStart"), err)
	}
	if got := value("RestartForceExitStatus"); got != fmt.Sprint(watchdog.ExitStatus) {
		t.Errorf("the unit restarts on status %s, and a stall has %d", got, watchdog.ExitStatus)
	}
	// The broker's own watchdog must come first, as only it says what is stuck.
	if limit, err := time.ParseDuration(value("WatchdogSec") + "s"); err != nil || limit <= time.Duration(config.Default().WatchdogTimeout) {
		t.Errorf("systemd's watchdog waits only %s: %v", limit, err)
	}
}
