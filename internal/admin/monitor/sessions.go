package monitor

import "github.com/keelmq/keelmq/internal/broker/device"

// addSessions adds no series for a single session, since there may be one for each of 100,000 devices.
func (s *scrape) addSessions(c device.Counts) {
	const name, help = "mqtt_sessions", "MQTT sessions, by whether their client is connected."
	s.gauge(name, help, float64(c.Connected), label{"state", "connected"})
	s.gauge(name, help, float64(c.Offline), label{"state", "offline"})
	s.gauge("mqtt_session_filters", "Filters of all MQTT sessions.", float64(c.Filters))
	s.gauge("mqtt_session_messages", "Messages held for MQTT sessions.", float64(c.Queued.Messages))
	s.gauge("mqtt_session_bytes", "Size of the messages held for MQTT sessions.", float64(c.Queued.Bytes))
	s.counter("mqtt_sessions_expired_total", "MQTT sessions whose clients stayed away for too long.", c.Expired)
	s.counter("mqtt_sessions_taken_over_total", "MQTT connections that another with the same client id has replaced.", c.TakenOver)
	s.gauge("mqtt_wills_pending", "Wills of clients that have gone, which are not yet published.", float64(c.PendingWills))
	s.counter("mqtt_wills_published_total", "Wills that the broker has published.", c.PublishedWills)
}
