package main

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
)

// messageBar shows on a terminal how many messages a long job has done. Elsewhere it shows nothing.
type messageBar struct {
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

func newMessageBar(cmd *cobra.Command, title string) *messageBar {
	b := &messageBar{title: title, next: time.Now().Add(progressDelay)}
	if _, watched := terminal(cmd.ErrOrStderr()); watched {
		b.out = cmd.ErrOrStderr()
	}
	return b
}

// show updates the bar. total may be an estimate, and is zero or negative if it is unknown.
func (b *messageBar) show(done, total int64) {
	if b.out == nil || time.Now().Before(b.next) {
		return
	}
	if b.next = time.Now().Add(redrawPeriod); total <= 0 || done > total {
		total = -1
	}
	if b.bar == nil || total != b.total {
		b.clear()
		b.total, b.bar = total, progressbar.NewOptions64(total, progressbar.OptionSetWriter(b.out), progressbar.OptionSetDescription(b.title),
			progressbar.OptionShowCount(), progressbar.OptionSetPredictTime(true), progressbar.OptionFullWidth(), progressbar.OptionSetSpinnerChangeInterval(0))
	}
	if done == total {
		done-- // a bar that has been full is not drawn again
	}
	_ = b.bar.Set64(done) // a bar that cannot be drawn changes nothing
}

func (b *messageBar) clear() {
	if b.bar != nil {
		_ = b.bar.Clear() // as above
	}
}
