package peer

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestNodeLogsTheSettingsInWhichAPeerDiffers(t *testing.T) {
	log := must(os.Create(filepath.Join(t.TempDir(), "log")))
	defer log.Close()
	node := start(t, 1, func(cfg *Config) {
		cfg.Settings, cfg.Logger = Settings{"users": "1", "groups": "1", "newer": "1"}, slog.New(slog.NewTextHandler(log, nil))
	})
	connect(t, start(t, 2, func(cfg *Config) { cfg.Settings = Settings{"users": "2", "groups": "1"} }), node)
	connect(t, start(t, 3, nil), node)
	if got := node.DifferingSettings(2); !slices.Equal(got, []string{"users"}) || node.DifferingSettings(3) != nil {
		t.Errorf("the differences are %q and %q", got, node.DifferingSettings(3))
	}
	if text := string(must(os.ReadFile(log.Name()))); strings.Count(text, "other settings") != 1 || !strings.Contains(text, "peer=n2 settings=[users]") {
		t.Errorf("the log is\n%s", text)
	}
}
