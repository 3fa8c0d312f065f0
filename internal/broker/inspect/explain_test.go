package inspect_test

import (
	"errors"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/activemq"
	"github.com/keelmq/keelmq/internal/broker/inspect"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// The other findings are tested on a broker's process, whose disk cannot be made to fill or hang.
func TestExplainNamesAFullDiskAndAStoreThatDoesNotAnswer(t *testing.T) {
	now := time.Unix(1e9, 0)
	c := broker.New(activemq.DefaultConfig(64<<20), 2, &record.State{
		LastPosition: 10, Queues: []record.QueueRow{{ID: 5, Name: "q"}},
		Levels: []record.LevelState{{Level: record.Level{Queue: 5, Priority: model.DefaultPriority}, Head: record.Place{Position: 10}, Tail: 10, Depth: 1}},
	}, now)
	c.Disk.SetFull(errors.New("full"))
	var got []inspect.Explanation
	inspect.New(t.Context(), c, model.Principal{}).Explain("q", func(e inspect.Explanation, err error) {
		if got = append(got, e); err != nil {
			t.Error(err)
		}
	})
	c.End()
	c.Begin(now.Add(5 * time.Second))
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
