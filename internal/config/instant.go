package config

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Instant turns a flag's age or local time into RFC 3339. With end, a time includes the whole of its day, minute or second.
func Instant(flag, text string, end bool) (string, error) {
	if text = strings.TrimSpace(text); text == "" {
		return "", nil
	}
	if _, err := time.Parse(time.RFC3339, text); err == nil {
		return text, nil
	}
	for layout, after := range map[string]func(time.Time) time.Time{
		time.DateOnly:      func(t time.Time) time.Time { return t.AddDate(0, 0, 1) },
		"2006-01-02 15:04": func(t time.Time) time.Time { return t.Add(time.Minute) },
		time.DateTime:      func(t time.Time) time.Time { return t.Add(time.Second) },
	} {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, "T", " ", 1), time.Local); err == nil {
			if end {
				t = after(t).Add(-time.Millisecond)
			}
			return t.Format(time.RFC3339Nano), nil
		}
	}
	var age Duration
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		age = Duration(time.Duration(days) * 24 * time.Hour)
	} else if age.UnmarshalText([]byte(text)) != nil {
		return "", fmt.Errorf(`%s: %.100q is neither an age such as 2h or 7d, nor a time such as 2026-01-31 or "2026-01-31 09:00"`, flag, text)
	}
	return time.Now().Add(-time.Duration(age)).Format(time.RFC3339Nano), nil
}
