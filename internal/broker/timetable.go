package broker

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// The properties that schedule a message, as in ActiveMQ.
const (
	delayProperty  = "AMQ_SCHEDULED_DELAY"
	periodProperty = "AMQ_SCHEDULED_PERIOD"
	repeatProperty = "AMQ_SCHEDULED_REPEAT"
	cronProperty   = "AMQ_SCHEDULED_CRON"
	jobProperty    = "scheduledJobId"
)

const maxDelay = 100 * 365 * 24 * time.Hour

// timetable is when a message is to be delivered. Times are in milliseconds.
// With cron, each of its times starts a run of delay and repeats.
type timetable struct {
	delay, period int64
	// repeat is the deliveries after the first, or -1 for no end.
	repeat int64
	cron   cron.Schedule
}

func (t timetable) isSet() bool { return t.delay > 0 || t.repeat != 0 || t.cron != nil }

func (c *Core) timetableOf(m *record.Message) (t timetable, err error) {
	if !hasBrokerProperties(m) {
		return t, nil
	}
	longest := maxDelay.Milliseconds()
	if t.delay, err = wholeNumber(m, delayProperty, -longest, longest); err != nil {
		return t, err
	}
	t.delay = max(t.delay, 0)
	if t.period, err = wholeNumber(m, periodProperty, 0, longest); err != nil {
		return t, err
	}
	if t.repeat, err = wholeNumber(m, repeatProperty, -1, 1<<31-1); err != nil {
		return t, err
	}
	text := strings.TrimSpace(textOf(property(&m.Header, cronProperty)))
	if text == "" {
		return t, nil
	}
	if t.cron, err = parseCron(text); err != nil {
		return t, Refuse(MessageInvalid, "%s %.100q: %v", cronProperty, text, err)
	}
	if c.nextCron(t.cron) == 0 {
		return t, Refuse(MessageInvalid, "%s %q names no time in the next five years", cronProperty, text)
	}
	return t, nil
}

// asksForSchedule is false for a message with a repeat alone, which ActiveMQ delivers once.
func asksForSchedule(m *record.Message) bool {
	return slices.ContainsFunc([]string{delayProperty, periodProperty, cronProperty}, func(name string) bool {
		return property(&m.Header, name).Kind() != primitive.KindNull
	})
}

// A message may repeat more than maxQuickRepeats times, which is ActiveMQ's limit for any, only at a period of minPeriod.
const (
	maxQuickRepeats = 1000
	minPeriod       = 100 * time.Millisecond
)

// checkBrokerProperties refuses a timetable or a deduplication key that is not valid.
func (c *Core) checkBrokerProperties(m *record.Message) error {
	t, err := c.timetableOf(m)
	if err == nil && (t.repeat < 0 || t.repeat > maxQuickRepeats) && t.period < minPeriod.Milliseconds() {
		return Refuse(MessageInvalid, "%s is %d, which could flood the destination: set %s to at least %d, or repeat at most %d times",
			repeatProperty, t.repeat, periodProperty, minPeriod.Milliseconds(), maxQuickRepeats)
	}
	if err == nil && (t.repeat < 0 || t.repeat > maxQuickRepeats) && t.cron != nil {
		return Refuse(MessageInvalid, "%s is %d, and each time of %s would start so long a run: repeat at most %d times, or leave the cron out",
			repeatProperty, t.repeat, cronProperty, maxQuickRepeats)
	}
	return cmp.Or(err, checkKey(m))
}

var cronParser = cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow)

func parseCron(text string) (cron.Schedule, error) {
	// The parser would read a time zone's file for "TZ=".
	if len(text) > MaxNameBytes || strings.Contains(text, "=") {
		return nil, Refuse(MessageInvalid, "expected minute, hour, day of month, month and day of week")
	}
	return cronParser.Parse(text)
}

// nextCron returns zero if there is no next time.
func (c *Core) nextCron(s cron.Schedule) int64 {
	next := s.Next(time.UnixMilli(c.now).In(c.cfg.Location))
	if next.IsZero() {
		return 0
	}
	return next.UnixMilli()
}

// wholeNumber reads a property that may be a number or, as from STOMP, its text.
func wholeNumber(m *record.Message, name string, least, most int64) (int64, error) {
	value := property(&m.Header, name)
	if value.Kind() == primitive.KindNull {
		return 0, nil
	}
	n, err := strconv.ParseInt(strings.TrimSpace(textOf(value)), 10, 64)
	if err != nil || n < least || n > most {
		return 0, Refuse(MessageInvalid, "property %s must be a whole number from %d to %d", name, max(least, -1), most)
	}
	return n, nil
}
