package terminal

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
)

// MessageBar shows on a terminal how many messages a long job has done. Elsewhere it shows nothing.
type MessageBar struct {
	out   io.Writer // nil unless it is a terminal
	title string
	bar   *progressbar.ProgressBar
	total int64
	next  time.Time
}

const (
	// progressDelay is how long a job runs before it gets a bar.
	progressDelay = 300 * time.Millisecond
	redrawPeriod  = 100 * time.Millisecond
)

func NewMessageBar(cmd *cobra.Command, title string) *MessageBar {
	b := &MessageBar{title: title, next: time.Now().Add(progressDelay)}
	if _, watched := Descriptor(cmd.ErrOrStderr()); watched {
		b.out = cmd.ErrOrStderr()
	}
	return b
}

// Show updates the bar. total may be an estimate, and is zero or negative if it is unknown.
func (b *MessageBar) Show(done, total int64) {
	if b.out == nil || time.Now().Before(b.next) {
		return
	}
	if b.next = time.Now().Add(redrawPeriod); total <= 0 || done > total {
		total = -1
	}
	if b.bar == nil || total != b.total {
		b.Clear()
		b.total, b.bar = total, progressbar.NewOptions64(total, progressbar.OptionSetWriter(b.out), progressbar.OptionSetDescription(b.title),
			progressbar.OptionShowCount(), progressbar.OptionSetPredictTime(true), progressbar.OptionFullWidth(), progressbar.OptionSetSpinnerChangeInterval(0))
	}
	if done == total {
		done-- // a bar that has been full is not drawn again
	}
	_ = b.bar.Set64(done) // a bar that cannot be drawn changes nothing
}

func (b *MessageBar) Clear() {
	if b.bar != nil {
		_ = b.bar.Clear() // as above
	}
}
