package main

import "github.com/spf13/cobra"

func newMQTTCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "mqtt", Short: "List and remove MQTT's sessions and retained messages", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newRetainedCommand(), newRemoveRetainedCommand())
	cmd.AddCommand(sessionCommands()...)
	return cmd
}
