package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keelmq/keelmq/internal/tools/importconfig"
)

func newImportConfigCommand() *cobra.Command {
	options := importconfig.Options{Values: map[string]string{}, LookupEnv: os.LookupEnv}
	var values []string
	cmd := &cobra.Command{
		Use:   "import-config activemq.xml",
		Short: "Convert ActiveMQ's configuration",
		Long: `Write KeelMQ's configuration for an activemq.xml to standard output, and list on
standard error what was left out or changed.

A file is refused if converting it could let in someone whom ActiveMQ keeps out.`,
		Example: "  keelmq import-config /opt/activemq/conf/activemq.xml > keelmq.yaml",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give one file, such as /opt/activemq/conf/activemq.xml")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, pair := range values {
				name, value, ok := strings.Cut(pair, "=")
				if !ok {
					return errors.New("--set takes NAME=VALUE")
				}
				options.Values[name] = value
			}
			result, err := importconfig.Convert(args[0], options)
			if err != nil {
				return err
			}
			if _, err := cmd.OutOrStdout().Write(result.YAML); err != nil {
				return err
			}
			for _, note := range result.Notes {
				fmt.Fprintln(cmd.ErrOrStderr(), note)
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&values, "set", nil, "the value of a ${placeholder} or #{expression}, as `NAME=VALUE`; may be repeated")
	flags.StringVar(&options.TLSCert, "tls-cert", "", "a PEM `file` with the certificate chain from ActiveMQ's key store")
	flags.StringVar(&options.TLSKey, "tls-key", "", "a PEM `file` with its private key, if that is not in the same file")
	flags.StringVar(&options.TLSClientCA, "tls-client-ca", "", "a PEM `file` with the certificates from ActiveMQ's trust store")
	return cmd
}
