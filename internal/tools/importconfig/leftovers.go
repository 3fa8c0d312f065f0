package importconfig

import "cmp"

const (
	spills      = "KeelMQ keeps what does not fit in memory on disk, so only max-bytes, max-messages or a full disk holds senders back"
	noJMX       = "there is no JMX; the HTTP listener has the console, metrics and Jolokia's reads"
	ownStore    = "KeelMQ has its own store, in the directory that data names; move queued messages with keelmq migrate"
	ownDisk     = "KeelMQ uses the disk until it is nearly full; max-bytes in a policy limits a queue"
	slowReaders = "a slow subscriber loses its oldest messages past max-pending-bytes (256 MiB), not past a count"
)

// reasons explains why certain elements and attributes are left out. Others are listed without a reason.
var reasons = map[string]string{
	"producerFlowControl":         spills,
	"memoryLimit":                 spills,
	"managementContext":           noJMX,
	"useJmx":                      noJMX,
	"dataDirectory":               ownStore,
	"persistenceAdapter":          ownStore,
	"persistenceFactory":          ownStore,
	"storeUsage":                  ownDisk,
	"tempUsage":                   ownDisk,
	"pendingMessageLimitStrategy": slowReaders,
	"messageEvictionStrategy":     slowReaders,
	"percentOfJvmHeap":            "there is no JVM; memory bounds the whole broker, at 512 MiB by default",
	"persistent":                  "KeelMQ always stores persistent messages",
	"advisorySupport":             "advisories are always on, for whoever subscribes",
	"destinations":                "a destination is made when it is first used",
	"networkConnectors":           "KeelMQ does not join networks of brokers, so NO MESSAGES WILL PASS to or from the other brokers",
	"import":                      "imported files are not read; the console is on the http listener, at 127.0.0.1:8161 by default",
	"bean":                        "KeelMQ runs no Java",
	"shutdownHooks":               "KeelMQ runs no Java",
	"camelContext":                "KeelMQ runs no Java, so these routes must run as a client",
	"sslContext":                  "KeelMQ reads the PEM files under tls, and no key store or revocation list",
	"expiration":                  "dead letters do not expire",
	"discardingDLQBrokerPlugin":   "dead letters are kept, unless a policy sets dead-letter.discard",
}

func reasonFor(name string) string { return cmp.Or(reasons[name], "KeelMQ has nothing like it") }

// listLeftovers adds a note for each part that was not used. It never shows a value, which might be a password.
func (c *converter) listLeftovers(document *element) {
	document.used = true
	document.walk(func(e *element) bool {
		if !e.used {
			c.note(e, "left out: %s", reasonFor(e.name))
			return false
		}
		for _, a := range e.attributes {
			if !a.used {
				c.note(e, "%s is left out: %s", a.name, reasonFor(a.name))
			}
		}
		return true
	})
}
