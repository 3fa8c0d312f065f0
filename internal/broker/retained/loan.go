package retained

import (
	"slices"

	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// maxLoanBytes is small beside the ballast of even a small disk.
const maxLoanBytes = 4 << 20

// loan is the disk that subscribers who are not durable may use for retained messages while copying is paused. They must be
// able to consume at that stage too. Without a bound, those who take nothing would fill the last of the disk with their copies.
type loan struct {
	borrowers container.Set[*queue.Queue]
	// bytes is the copies that the borrowers held at the last review, and those made since.
	bytes int64
	// waiting is the replays whose next page did not fit.
	waiting []*Replay
}

func bytesOf(entries []record.Entry) (bytes int64) {
	for _, e := range entries {
		bytes += int64(e.Bytes)
	}
	return bytes
}

// take reports whether the queue may have copies of so many bytes.
func (l *loan) take(q *queue.Queue, bytes int64) bool {
	if bytes == 0 {
		return true
	}
	if l.bytes+bytes > maxLoanBytes {
		return false
	}
	l.bytes += bytes
	l.borrowers.Add(q)
	return true
}

// review takes back what has been delivered. If that leaves room, or if copying has resumed, the replays that wait try again.
func (l *loan) review(copyingPaused bool) {
	before := l.bytes
	l.bytes = 0
	for _, q := range l.borrowers.Snapshot() {
		if q.Deleted() || !q.HasFront() {
			l.borrowers.Remove(q)
		} else {
			l.bytes += q.Front().Bytes
		}
	}
	if l.waiting = slices.DeleteFunc(l.waiting, (*Replay).ended); l.bytes < before || !copyingPaused {
		waiting := l.waiting
		l.waiting = nil
		for _, r := range waiting {
			r.askForPage()
		}
	}
}
