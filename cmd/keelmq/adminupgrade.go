package main

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keelmq/keelmq/internal/admin/api"
)

func newUpgradeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "upgrade", Short: "Switch the broker's data to the newest format",
		Long: `Switch the broker's data to the newest format, while it serves.

Every member of a cluster must be running a release that reads that format. After the
switch, older releases refuse the data and its backups, so take a backup first.
"keelmq status" shows the format, and the protections that wait for the switch.`,
		Args: cobra.NoArgs, Annotations: destructive(),
	}
	return adminCommand(cmd, func(a *adminCall) error {
		// Ask the named node about the members first, because a leader with an older release cannot say which
		// formats they read.
		cluster, err := get[api.Cluster](a, nil, "cluster")
		if err != nil {
			return err
		}
		b, err := get[api.Broker](a, nil, "broker")
		switch {
		case err != nil:
			return err
		case b.DataFormat == 0:
			return olderReleaseError(cluster)
		case b.DataFormat == b.NewestDataFormat:
			return a.change(fmt.Sprintf("The data already has format %d.", b.DataFormat), http.MethodPost, "upgrade")
		}
		if err := a.confirm("switch the data from format %d to format %d, which older releases cannot open", b.DataFormat, b.NewestDataFormat); err != nil {
			return err
		}
		return a.change(fmt.Sprintf("Switched to data format %d.", b.NewestDataFormat), http.MethodPost, "upgrade")
	})
}

// olderReleaseError explains that the leader runs the first release, which has no route for the switch.
func olderReleaseError(cluster api.Cluster) error {
	var older []string
	for _, m := range cluster.Members {
		if m.Name == cluster.Leader || m.ReadsDataFormat == 1 {
			older = append(older, "node "+strconv.Quote(m.Name))
		}
	}
	where := "the broker"
	if cluster.Clustered && older != nil {
		where = strings.Join(older, " and ")
	}
	return fmt.Errorf("an older KeelMQ, which reads only format 1, runs %s: restart with this release first", where)
}

// formatRows returns the rows of "keelmq status" about the data format, and about members whose settings differ.
func formatRows(b api.Broker, cluster api.Cluster) [][]string {
	format := fmt.Sprintf("data format %d", max(b.DataFormat, 1))
	if b.DataFormat < b.NewestDataFormat {
		format += fmt.Sprintf(`; run "keelmq upgrade" to switch to format %d`, b.NewestDataFormat)
	}
	rows := [][]string{{"Format", format}}
	for _, protection := range b.WaitingProtections {
		rows = append(rows, []string{"Waiting", "after the switch, " + protection})
	}
	for _, m := range cluster.Members {
		if len(m.DifferingSettings) > 0 {
			rows = append(rows, []string{"Settings", settingsDifference(m.Name, cluster.Name, m.DifferingSettings)})
		}
	}
	return rows
}

func settingsDifference(member, self string, keys []string) string {
	return fmt.Sprintf("node %s differs from node %s in %s: give every node the same settings", member, self, strings.Join(keys, ", "))
}
