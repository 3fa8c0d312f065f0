package importconfig

import (
	"cmp"
	"slices"

	"github.com/keelmq/keelmq/internal/config"
)

type limits struct {
	Connections int64 `yaml:"connections,omitempty"`
}

// leastMemory is the smallest memoryUsage that is enough for all of KeelMQ.
const leastMemory = 512 << 20

// usages returns the broker's <systemUsage>, and those that split it between producers and consumers.
func usages(broker *bean) []*bean {
	return broker.find("systemUsage producerSystemUsage consumerSystemUsage", "systemUsage")
}

func (c *converter) convertMemory(broker *bean) {
	var most config.Size
	for _, usage := range usages(broker) {
		for _, b := range usage.find("memoryUsage", "memoryUsage") {
			text, ok := c.text(b, "limit")
			if !ok {
				continue
			}
			var limit config.Size
			if err := limit.UnmarshalText([]byte(text)); err != nil {
				c.refuse(b.placeOf("limit"), "%v", err)
			} else if limit < leastMemory {
				c.harmless(b.placeOf("limit"), "it was for messages alone, and memory bounds the whole broker, at 512 MiB by default")
			}
			most = max(most, limit)
		}
	}
	if most >= leastMemory {
		c.out.Memory = most.String()
	}
}

// The bounds of max-frame-size.
const leastFrame, mostFrame config.Size = 64 << 10, 2047 << 20

// convertConnectorLimits turns the connectors' limits into limits for the whole broker, which allow all that any
// connector allowed.
func (c *converter) convertConnectorLimits(connectors []*connector) {
	standard := config.Default().MaxFrameSize
	var frame config.Size
	for _, k := range connectors {
		frame = max(frame, min(max(cmp.Or(k.frameBytes, standard), leastFrame), mostFrame))
	}
	if frame != standard {
		c.out.MaxFrameSize = frame.String()
	}
	unlimited := slices.ContainsFunc(connectors, func(k *connector) bool { return k.connections <= 0 })
	for _, k := range connectors {
		if k.frameBytes != 0 && k.frameBytes != frame {
			c.harmless(k.options.placeOf("wireFormat.maxFrameSize"), "max-frame-size is %s, for all listeners", frame)
		}
		if !unlimited {
			c.out.Limits.Connections += min(k.connections, 1<<20)
		} else if k.connections > 0 {
			c.harmless(k.options.placeOf("maximumConnections"), "limits.connections is for all listeners together, and another had no limit")
		}
	}
}
