package schedule

import (
	"slices"
	"testing"
	"time"
	_ "time/tzdata"
)

// The times are those that CronParser of ActiveMQ 5.17.2 gives, except where a case says otherwise.
func TestCronGivesActiveMQsTimes(t *testing.T) {
	paris, err := time.LoadLocation("Europe/Paris")
	if err != nil {
		t.Fatal(err)
	}
	const layout = "2006-01-02 15:04 MST"
	for _, c := range []struct {
		entry, from string
		want        []string
	}{
		{"0 0 1 */3 *", "2026-12-29 12:00 CET", []string{"2027-03-01 00:00 CET", "2027-06-01 00:00 CEST"}},
		{"0 0 */2 * *", "2026-12-29 12:00 CET", []string{"2026-12-30 00:00 CET", "2027-01-02 00:00 CET"}},
		{"0 1-23/2 * * *", "2026-12-29 21:00 CET", []string{"2026-12-29 22:00 CET", "2026-12-30 02:00 CET"}},
		{"5-55/10 * * * *", "2026-12-29 12:45 CET", []string{"2026-12-29 12:50 CET", "2026-12-29 13:10 CET"}},
		{"0/15 * * * *", "2026-12-29 12:05 CET", []string{"2026-12-29 13:00 CET", "2026-12-29 14:00 CET"}},
		{"7,8,20-23/2 * * * *", "2026-12-29 12:00 CET", []string{"2026-12-29 12:08 CET", "2026-12-29 12:20 CET", "2026-12-29 12:22 CET"}},
		{"0 0 * * 1-5/2", "2026-12-29 12:00 CET", []string{"2026-12-31 00:00 CET", "2027-01-05 00:00 CET"}},
		{"30 2 * * *", "2026-10-24 12:00 CEST", []string{"2026-10-25 02:30 CEST", "2026-10-26 02:30 CET"}},
		{"0 * * * *", "2026-10-25 01:30 CEST", []string{"2026-10-25 02:00 CEST", "2026-10-25 03:00 CET"}},
		{"*/30 * * * *", "2026-10-25 01:45 CEST", []string{"2026-10-25 02:00 CEST", "2026-10-25 02:30 CET", "2026-10-25 03:00 CET"}},
		{"* * * * *", "2026-10-25 02:58 CEST", []string{"2026-10-25 02:59 CEST", "2026-10-25 02:00 CET"}},
		{"30 2 * * *", "2027-03-27 12:00 CET", []string{"2027-03-29 02:30 CEST"}},
		// ActiveMQ refuses these two. The first can only be a schedule that an earlier release stored.
		{"5/30 * * * *", "2026-12-29 12:00 CET", []string{"2026-12-29 12:05 CET", "2026-12-29 12:35 CET"}},
		{"1-4/2,7 * * * *", "2026-12-29 12:03 CET", []string{"2026-12-29 12:04 CET", "2026-12-29 12:07 CET"}},
	} {
		times, err := parseCron(c.entry)
		if err != nil {
			t.Fatal(err)
		}
		at, err := time.ParseInLocation(layout, c.from, paris)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for range c.want {
			at = times.next(at, at)
			got = append(got, at.Format(layout))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%q after %s gives %q, want %q", c.entry, c.from, got, c.want)
		}
	}
}

func TestAJobThatRunsLateInTheRepeatedHourDoesNotRunAgain(t *testing.T) {
	paris, err := time.LoadLocation("Europe/Paris")
	if err != nil {
		t.Fatal(err)
	}
	times, err := parseCron("30 2 * * *")
	if err != nil {
		t.Fatal(err)
	}
	due := time.Date(2026, time.October, 25, 0, 30, 0, 0, time.UTC).In(paris)
	if got := times.next(due, due.Add(40*time.Minute)); got.Day() != 26 {
		t.Errorf("the job that was due at %v is due again at %v", due, got)
	}
}
