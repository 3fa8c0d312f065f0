package main

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/config"
)

func newAuditCommand() *cobra.Command {
	var by, since, until string
	var actions, outcomes []string
	p := pager[api.AuditEntry]{noun: "event", headings: "TIME,USER,ADDRESS,VIA,ACTION,TARGET,OUTCOME,DETAIL", row: func(e api.AuditEntry) []any {
		detail := textIf(e.Omitted > 0, fmt.Sprintf("(%d more) ", e.Omitted)) + e.Detail
		return []any{formatTime(e.Time), e.User, e.Address, e.Via, e.Action, e.Target, e.Outcome, detail}
	}}
	cmd := adminCommand(&cobra.Command{
		Use: "audit [TARGET]", Short: "Show who changed or destroyed what, and who was refused", Args: cobra.MaximumNArgs(1),
		Long:    "Show the audit trail, newest first. TARGET picks the entries whose target contains that text, such as a queue's name.",
		Example: "  keelmq audit orders --action purge\n  keelmq audit --outcome refused --since 2h",
	}, func(a *adminCall) error {
		from, sinceErr := instant("--since", since, false)
		to, untilErr := instant("--until", until, true)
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

// instant turns an age or a local time into a time for the API. With end, a time includes the whole of its day, minute or second.
func instant(flag, text string, end bool) (string, error) {
	if text = strings.TrimSpace(text); text == "" {
		return "", nil
	}
	if _, err := time.Parse(time.RFC3339, text); err == nil {
		return text, nil
	}
	for layout, after := range map[string]func(time.Time) time.Time{
		time.DateOnly:      func(t time.Time) time.Time { return t.AddDate(0, 0, 1) },
		"2006-01-02 15:04": func(t time.Time) time.Time { return t.Add(time.Minute) },
		time.DateTime:      func(t time.Time) time.Time { return t.Add(time.Second) },
	} {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, "T", " ", 1), time.Local); err == nil {
			if end {
				t = after(t).Add(-time.Millisecond)
			}
			return t.Format(time.RFC3339Nano), nil
		}
	}
	var age config.Duration
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		age = config.Duration(time.Duration(days) * 24 * time.Hour)
	} else if age.UnmarshalText([]byte(text)) != nil {
		return "", fmt.Errorf(`%s: %.100q is neither an age such as 2h or 7d, nor a time such as 2026-01-31 or "2026-01-31 09:00"`, flag, text)
	}
	return time.Now().Add(-time.Duration(age)).Format(time.RFC3339Nano), nil
}
