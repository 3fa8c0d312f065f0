package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/keelmq/keelmq/internal/config"
	"github.com/keelmq/keelmq/server"
)

func newServeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a broker",
		Long: `Run a broker until SIGINT or SIGTERM. It ignores SIGHUP, and needs no configuration.

Every flag has a variable and a key in the YAML file: --max-frame-size is
KEELMQ_MAX_FRAME_SIZE and max-frame-size. A flag beats a variable, which beats the file.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			outliveTerminal()
			cfg, err := serveConfig(cmd)
			if err != nil {
				return err
			}
			return server.Run(cmd.Context(), cfg)
		},
	}
	cmd.Flags().SortFlags = false
	addSettingFlags(cmd)
	return cmd
}

// serveConfig gathers the flags and variables. It validates each value here, because only here can an error name
// the flag or variable that is wrong.
func serveConfig(cmd *cobra.Command) (server.Config, error) {
	cfg, trial := server.Config{Settings: map[string]string{}}, config.Default()
	cfg.ConfigFile, _ = flagOrVariable(cmd, "config")
	for _, f := range trial.Flags() {
		value, source := flagOrVariable(cmd, f.Name)
		if source == "" {
			continue
		}
		if err := trial.Set(f.Name, value); err != nil {
			return cfg, fmt.Errorf("%s: %w", source, err)
		}
		cfg.Settings[f.Name] = value
	}
	return cfg, nil
}
