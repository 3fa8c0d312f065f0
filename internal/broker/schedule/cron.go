package schedule

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/keelmq/keelmq/internal/model"
)

// cronTimes is the times of a cron entry. Steps, and the hour that repeats when clocks go back, are as in ActiveMQ's CronParser.
type cronTimes struct {
	spec *cron.SpecSchedule
	// everyMinute is set for the one entry that ActiveMQ follows through both passes of a repeated hour.
	everyMinute bool
	// emptyStep is set if a field's step picks no value, as in "5/15". A new message is then refused.
	// A schedule that an earlier release stored must not end, so such a field counts its steps from the start of its range.
	emptyStep error
}

var cronParser = cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow)

// starBit is how the library marks a field that is "*".
const starBit = 1 << 63

func parseCron(text string) (*cronTimes, error) {
	// Given "TZ=", the parser would read a time zone's file.
	if len(text) > model.MaxNameBytes || strings.Contains(text, "=") {
		return nil, errors.New("expected minute, hour, day of month, month and day of week")
	}
	spec, err := parseSpec(text)
	if err != nil {
		return nil, err
	}
	c := &cronTimes{spec: spec, everyMinute: text == "* * * * *"}
	for i, field := range strings.Fields(text) {
		// The library takes a field of commas, and would then search five years minute by minute.
		if *fieldOf(spec, i) == 0 {
			return nil, fmt.Errorf("field %d has no value", i+1)
		}
		if !strings.Contains(field, "/") {
			continue
		}
		values, err := steppedValues(i, field)
		if err != nil {
			return nil, err
		}
		if bits := fieldOf(spec, i); values != 0 {
			*bits = values | *bits&starBit
		} else {
			c.emptyStep = fmt.Errorf("a step picks the values that it divides, and %.100q has none: list the values with commas", field)
		}
	}
	return c, nil
}

func parseSpec(text string) (*cron.SpecSchedule, error) {
	schedule, err := cronParser.Parse(text)
	if err != nil {
		return nil, err
	}
	return schedule.(*cron.SpecSchedule), nil // the parser takes no descriptors, which alone give another type
}

func fieldOf(spec *cron.SpecSchedule, index int) *uint64 {
	return [...]*uint64{&spec.Minute, &spec.Hour, &spec.Dom, &spec.Month, &spec.Dow}[index]
}

// steppedValues returns a bit for each value of a field that the library has accepted.
// A step keeps the values that it divides, of all the items since the previous step.
func steppedValues(index int, field string) (uint64, error) {
	var values, sinceStep uint64
	for item := range strings.FieldsFuncSeq(field, func(r rune) bool { return r == ',' }) {
		span, stepText, hasStep := strings.Cut(item, "/")
		fields := []string{"*", "*", "*", "*", "*"}
		fields[index] = span
		spec, err := parseSpec(strings.Join(fields, " "))
		if err != nil {
			return 0, err
		}
		if sinceStep |= *fieldOf(spec, index) &^ starBit; !hasStep {
			continue
		}
		step, err := strconv.Atoi(stepText)
		if err != nil {
			return 0, err
		}
		for value := 0; value < 60; value += step {
			values |= sinceStep & (1 << value)
		}
		sinceStep = 0
	}
	return values | sinceStep, nil
}

// next returns the first time after now, or zero if there is none. last is the time that has just fallen due, or else now.
func (c *cronTimes) next(last, now time.Time) time.Time {
	if !c.everyMinute {
		last, now = secondPass(last), secondPass(now)
	}
	if last.After(now) {
		now = last
	}
	return c.spec.Next(now)
}

// secondPass moves a time in the first pass of a repeated hour to the second pass, and leaves any
// other time alone. A search that starts there cannot find the same time of day again.
func secondPass(t time.Time) time.Time {
	_, end := t.ZoneBounds()
	if end.IsZero() {
		return t
	}
	_, offset := t.Zone()
	_, nextOffset := end.Zone()
	if repeated := time.Duration(offset-nextOffset) * time.Second; repeated > 0 && end.Sub(t) <= repeated {
		return t.Add(repeated)
	}
	return t
}

// nextCron is cronTimes.next in Unix milliseconds, and in the broker's time zone.
func (s *Scheduler) nextCron(c *cronTimes, last int64) int64 {
	zone := s.cfg.Location
	next := c.next(time.UnixMilli(last).In(zone), time.UnixMilli(s.Clock.Now()).In(zone))
	if next.IsZero() {
		return 0
	}
	return next.UnixMilli()
}
