package server

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/keelmq/keelmq/internal/config"
)

// Config configures a broker. Its fields beat Settings, which beat ConfigFile.
// Environment variables are read only where the file says !env. See docs/configuration.md for the settings.
type Config struct {
	// DataDir is where messages are kept. The default is ./keelmq-data.
	DataDir string

	// OpenWire is the address to listen on. The default is 127.0.0.1:61616, and
	// port 0 takes a free one. If ConfigFile has listeners, it changes the address of
	// the first one for OpenWire.
	OpenWire string

	// AMQP and MQTT are the addresses to listen on for those protocols, which are
	// off by default. Port 0 and listeners in ConfigFile work as for OpenWire.
	AMQP, MQTT string

	// ConfigFile, if set, names a YAML file of settings. Its users, policies and other live
	// settings are stored with the data, and [Server.Reload] applies their edits.
	ConfigFile string

	// Settings holds flags of "keelmq serve" by name, as in {"memory": "128MiB"}.
	Settings map[string]string

	// Logger receives the broker's log. The default writes to standard error,
	// as the settings log-level and log-format say.
	Logger *slog.Logger
}

// applyTo changes the settings that c names.
func (c Config) applyTo(settings *config.Config) (file config.File, err error) {
	if c.ConfigFile != "" {
		if file, err = settings.Load(c.ConfigFile); err != nil {
			return file, err
		}
	}
	values := map[string]string{}
	maps.Copy(values, c.Settings)
	for name, value := range map[string]string{"data": c.DataDir, "openwire": c.OpenWire, "amqp": c.AMQP, "mqtt": c.MQTT} {
		if value != "" {
			values[name] = value
		}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if err := settings.Set(name, values[name]); err != nil {
			return file, fmt.Errorf("%s: %w", name, err)
		}
	}
	return file, settings.Check()
}
