package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/config"
	"github.com/keelmq/keelmq/internal/terminal"
)

func newAuditCommand() *cobra.Command {
	var by, since, until string
	var actions, outcomes []string
	p := pager[api.AuditEntry]{noun: "event", headings: "TIME,USER,ADDRESS,VIA,ACTION,TARGET,OUTCOME,DETAIL", row: func(e api.AuditEntry) []any {
		detail := terminal.TextIf(e.Omitted > 0, fmt.Sprintf("(%d more) ", e.Omitted)) + e.Detail
		return []any{terminal.Time(e.Time), e.User, e.Address, e.Via, e.Action, e.Target, e.Outcome, detail}
	}}
	cmd := adminCommand(&cobra.Command{
		Use: "audit [TARGET]", Short: "Show who changed or destroyed what, and who was refused", Args: cobra.MaximumNArgs(1),
		Long:    "Show the audit trail, newest first. TARGET picks the entries whose target contains that text, such as a queue's name.",
		Example: "  keelmq audit orders --action purge\n  keelmq audit --outcome refused --since 2h",
	}, func(a *adminCall) error {
		from, sinceErr := config.Instant("--since", since, false)
		to, untilErr := config.Instant("--until", until, true)
		if err := cmp.Or(sinceErr, untilErr); err != nil {
			return err
		}
		first, err := get[api.AuditPage](a, query{"limit": "1"}, "audit")
		if err != nil {
			return err
		}
		if !first.Stored {
			a.note(`The data is in format 1, so this trail began with the last restart or failover. "keelmq upgrade" has it stored.`)
		}
		p.parameters = query{
			"target": a.optionalArg(), "user": by, "action": strings.Join(actions, ","), "outcome": strings.Join(outcomes, ","), "since": from, "until": to,
		}
		return p.show(a, "audit")
	})
	flags := cmd.Flags()
	flags.StringVar(&by, "by", "", "only the entries of this `user`")
	flags.StringSliceVar(&actions, "action", nil, "only these `actions`, such as purge,remove,settings,login")
	flags.StringSliceVar(&outcomes, "outcome", nil, "only these `outcomes`: done, started, refused or failed")
	flags.StringVar(&since, "since", "", "only from this `time` on: an age such as 2h or 7d, a date, or a date and a time")
	flags.StringVar(&until, "until", "", "only up to this `time`")
	flags.IntVarP(&p.limit, "limit", "n", 50, "the most entries to show, or 0 for all")
	return cmd
}
