package queue

import (
	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// frontPriority is above every priority of JMS. Its level holds a topic's retained messages for a new subscriber.
// Those are read from the store while newer messages are already arriving, and must still be delivered first.
const frontPriority = 10

// PutInFront adds a message that is dispatched before all that Put and PutInBacklogs add.
func (q *Queue) PutInFront(ch *commit.Change, m *model.Message, body *commit.Body) {
	q.level(frontPriority).put(ch, commit.Item{Message: m, Unlogged: !m.Persistent || q.Unlogged()}, body)
}

// HasFront reports whether a message that PutInFront added is still in the queue.
func (q *Queue) HasFront() bool { return q.Front().Messages > 0 }

// Front measures the messages that PutInFront added and that are still in the queue.
func (q *Queue) Front() Amount {
	if len(q.levels) == 0 || q.levels[0].id.Priority != frontPriority {
		return Amount{}
	}
	return Amount{q.levels[0].depth, q.levels[0].bytes}
}

// PutLogged is Put for an internal queue that must keep even a non-persistent message across a restart.
func (q *Queue) PutLogged(ch *commit.Change, m *model.Message, body *commit.Body) {
	q.levelFor(m).put(ch, commit.Item{Message: m}, body)
}

func (l *Level) put(ch *commit.Change, it commit.Item, body *commit.Body) model.Position {
	it.Position = l.queue.set.Log.NextPosition()
	ch.WriteMessage([]record.Slot{l.slot(it.Position)}, &it, body)
	l.count(1, it.Bytes)
	l.queue.enqueued++
	ch.Publish(commit.Publication{To: l, Item: it})
	return it.Position
}
