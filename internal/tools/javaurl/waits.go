package javaurl

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

func number(options map[string]string, name string, fallback int64) int64 {
	n, err := strconv.ParseInt(options[name], 10, 64)
	if err != nil {
		return fallback
	}
	return n
}

// slowest returns the longest wait of any address. Zero means for ever.
func (r *reading) slowest(name string, fallback int64) (longest int64) {
	for _, options := range r.members {
		n := number(options, name, fallback)
		if n <= 0 {
			return 0
		}
		longest = max(longest, n)
	}
	return longest
}

// onSockets returns the form of an option that applies to every address.
func (r *reading) onSockets(option string) string {
	if r.failover {
		return "nested." + option
	}
	return option
}

// maxMilliseconds is small enough that three times as much fits in a time.Duration.
const maxMilliseconds = 90 * 365 * 24 * 3600 * 1000

func duration(milliseconds int64) time.Duration {
	return time.Duration(min(milliseconds, maxMilliseconds)) * time.Millisecond
}

// wait adds a wait to the report. limit says what ends it. If limit is empty, add is the option that would.
func (r *reading) wait(name, what, limit, add string) {
	w := Wait{Name: name, What: what, Bounded: limit != "", Limit: limit}
	if !w.Bounded {
		w.Limit, w.Add = "for ever", add
	}
	r.Waits = append(r.Waits, w)
}

func after(milliseconds int64) string {
	if milliseconds <= 0 {
		return ""
	}
	return duration(milliseconds).String()
}

func rounds(attempts int64) string {
	switch {
	case attempts < 0:
		return ""
	case attempts <= 1:
		return "one round of attempts at most"
	}
	return fmt.Sprintf("%d rounds of attempts", attempts)
}

func (r *reading) judgeWaits() {
	attempts := number(r.outer, "maxReconnectAttempts", -1)
	first, later, send := "one attempt", "not at all: the connection fails", "not at all: the connection fails"
	if r.failover {
		later, send = rounds(attempts), after(number(r.outer, "timeout", -1))
		if first = rounds(number(r.outer, "startupMaxReconnectAttempts", -1)); first == "" {
			first = later
		}
		if send == "" {
			send = later
		}
	}
	r.wait("first_connection", "Connecting while no broker is up", first, "maxReconnectAttempts=2")
	r.wait("reconnection", "A new session, a commit or a close during an outage", later, "maxReconnectAttempts=2")
	r.wait("send_connection", "A send during an outage", send, "timeout=500")
	r.wait("send_confirmation", "A send that the broker does not confirm, as when a queue is full", after(number(r.outer, "jms.sendTimeout", 0)), "jms.sendTimeout=1000")
	r.wait("write", "A write to a live broker that has stopped reading", after(r.slowest("soWriteTimeout", 0)), r.onSockets("soWriteTimeout=5000"))
	r.wait("dial", "A dial that gets no answer", after(r.slowest("connectionTimeout", 30_000)), r.onSockets("connectionTimeout=1000"))
	r.wait("handshake", "A handshake that gets no answer", after(r.handshake()), "")
	r.judgeSilence()
	r.wait("request", "A commit or another request that a live broker does not answer", after(number(r.outer, "jms.requestTimeout", 0)), "")
	r.wait("close", "Closing a connection to a broker that does not answer", after(number(r.outer, "jms.closeTimeout", 15_000)), "jms.closeTimeout=15000")

	var add []string
	for _, w := range r.Waits {
		for option := range strings.SplitSeq(w.Add, "&") {
			if option != "" && !slices.Contains(add, option) {
				add = append(add, option)
			}
		}
	}
	r.Add = strings.Join(add, "&")
	r.addNotes(attempts)
}

// handshake is the longest wait for the broker's first bytes. Java takes 15 s where the URL says 0.
func (r *reading) handshake() (longest int64) {
	for _, options := range r.members {
		n := number(options, "wireFormat.maxInactivityDurationInitalDelay", 10_000)
		if n <= 0 {
			n = 15_000
		}
		longest = max(longest, n)
	}
	return longest
}

func (r *reading) judgeSilence() {
	var add []string
	if slices.ContainsFunc(r.members, func(options map[string]string) bool {
		value, set := options["useInactivityMonitor"]
		return set && value != "true"
	}) {
		add = append(add, r.onSockets("useInactivityMonitor=true"))
	}
	period := r.slowest("wireFormat.maxInactivityDuration", 30_000)
	if period == 0 {
		add = append(add, r.onSockets("wireFormat.maxInactivityDuration=2000"))
	}
	limit := ""
	if add == nil {
		limit = "about " + (3 * duration(period)).String() + " at most"
	}
	r.wait("silence", "Any call to a broker that is frozen or cut off", limit, strings.Join(add, "&"))
}

func (r *reading) addNotes(attempts int64) {
	note := func(text string) { r.Notes = append(r.Notes, text) }
	switch {
	case !r.failover:
		note("This URL never reconnects. After an outage a plain MessageListener stays dead, while Spring's container recovers.")
	case attempts < 0:
		note("A limit on attempts is for senders, which then have to retry: 2 give up sooner than a broker restarts or a cluster elects a leader. " +
			"Give a plain MessageListener a URL without it, or it stays dead after an outage.")
	default:
		note("Once the attempts run out a plain MessageListener stays dead, while Spring's container recovers.")
	}
	if r.failover && attempts < 0 && number(r.outer, "jms.connectResponseTimeout", 0) > 0 {
		note("jms.connectResponseTimeout without maxReconnectAttempts can wedge a caching or pooled factory against a frozen broker.")
	}
	note("A send that times out may still be stored. Set the property _AMQ_DUPL_ID to a key of your own, and KeelMQ drops the repeat.")
	if number(r.outer, "jms.requestTimeout", 0) > 0 {
		note("Older clients, such as 5.17, refuse jms.requestTimeout.")
	} else {
		note("Only jms.requestTimeout ends the wait for a commit. Client 6.4 has it, and older ones, such as 5.17, refuse it.")
	}
	if r.slowest("wireFormat.maxInactivityDuration", 30_000) >= 30_000 || r.handshake() >= 10_000 {
		note("To leave a frozen broker in about 6 seconds, add " + r.onSockets("connectionTimeout=1000") + "&" + r.onSockets("wireFormat.maxInactivityDuration=2000") +
			"&" + r.onSockets("wireFormat.maxInactivityDurationInitalDelay=1000") + ". A pause of a few seconds in either process then breaks the connection.")
	}
}
