package broker

import (
	"errors"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// The other findings are tested on a broker's process, whose disk cannot be made to fill or hang.
func TestExplainNamesAFullDiskAndAStoreThatDoesNotAnswer(t *testing.T) {
	now := time.Unix(1e9, 0)
	c := New(DefaultConfig(64<<20), 2, &record.State{
		LastPosition: 10, Queues: []record.QueueRow{{ID: 5, Name: "q"}},
		Lanes: []record.LaneState{{Lane: record.Lane{Queue: 5, Priority: defaultPriority}, Head: record.Place{Position: 10}, Tail: 10, Depth: 1}},
	}, now)
	c.SetDiskFull(errors.New("full"))
	var got []Explanation
	c.Operator(t.Context(), "").Explain("q", func(e Explanation, err error) {
		if got = append(got, e); err != nil {
			t.Error(err)
		}
	})
	c.End()
	c.Begin(now.Add(storePatience))
	c.End()
	c.Page(record.Page{Done: true})
	if len(got) != 1 {
		t.Fatalf("got %d explanations, want one", len(got))
	}
	codes := got[0].State
	for _, f := range got[0].Findings {
		codes += " " + f.Code
	}
	if codes != "stuck no_consumer broker_stalled disk_full" {
		t.Errorf("got %+v", got[0])
	}
}

func TestCausesOfOneKindHaveOneSummary(t *testing.T) {
	const policy = "java.lang.Throwable: Delivery[7] exceeds redelivery policy limit:RedeliveryPolicy {destination = null, maximumRedeliveries = 6}, cause:"
	for cause, want := range map[string]string{
		policy + "null": "Delivery[#] exceeds redelivery policy limit",
		policy + "java.sql.SQLException: no row 9f8e-77 in orders\n\tat Shop.java:12": "java.sql.SQLException: no row # in orders",
		expiredCause: "Message Expired",
		"":           "(no cause given)",
	} {
		if got := summariseCause(cause); got != want {
			t.Errorf("%q gives %q, want %q", cause, got, want)
		}
	}
}
