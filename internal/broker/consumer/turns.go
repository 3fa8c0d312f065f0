package consumer

import (
	"slices"

	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/container"
)

// turns is the line of a consumer's attachments that wait for its credit.
//
// A consumer of many queues resumes only a few at a time, and the next one when one of those has had its turn. So an
// acknowledgement costs the same however many queues there are, and only a few of them read from the store at once.
type turns struct {
	// passedOver were resumed, and lost the credit to another queue. They may have a message cached, and go before the others.
	passedOver, others []*queue.Attachment
	// open counts the attachments whose turn has begun and not ended.
	open int
}

// maxOpenTurns is how many of a consumer's queues are resumed together.
const maxOpenTurns = 8

func (t *turns) add(a *queue.Attachment, passedOver bool) {
	if passedOver {
		t.passedOver = append(t.passedOver, a)
	} else {
		t.others = append(t.others, a)
	}
}

// resume is for a consumer that has credit, and so many attachments.
func (t *turns) resume(attachments int) {
	for t.open < maxOpenTurns && len(t.passedOver)+len(t.others) > 0 {
		line := &t.passedOver
		if len(*line) == 0 {
			line = &t.others
		}
		if a := container.PopFront(line); !ended(a) {
			inTurns := attachments > maxOpenTurns
			if a.Resume(inTurns); inTurns {
				t.open++
			}
		}
	}
}

// dropEnded keeps the line in proportion to the number of attachments.
func (t *turns) dropEnded(attachments int) {
	if len(t.passedOver)+len(t.others) > 2*attachments+maxOpenTurns {
		t.passedOver, t.others = slices.DeleteFunc(t.passedOver, ended), slices.DeleteFunc(t.others, ended)
	}
}

func ended(a *queue.Attachment) bool { return a.Receiver() == nil }
