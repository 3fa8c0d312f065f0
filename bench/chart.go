package main

import (
	"fmt"
	"html"
	"strings"
)

// The chart's measures, in pixels.
const (
	chartWidth = 780
	margin     = 24
	barsLeft   = 200
	longestBar = 440
	barHeight  = 14
	barPitch   = 17
	groupGap   = 13
)

// The chart paints its own background, so it stays readable where a page's theme is not the browser's.
const chartStyle = `text { font: 13px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.title { font-size: 15px; font-weight: 600 } .strong { font-weight: 600 } .quiet { font-size: 12px; fill: #59636e }
.card { fill: #fff; stroke: #d1d9e0 } .keelmq { fill: #1f77d0 } .syncing { fill: #8b949e } .unsynced { fill: #e0a030 }
.floor { fill: none; stroke: #8b949e }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .quiet { fill: #9da7b3 } .card { fill: #0d1117; stroke: #3d444d } .keelmq { fill: #4c9ffa } .syncing { fill: #6e7681 }
}`

type series struct{ system, legend, class string }

type canvas struct {
	strings.Builder
	y int
}

// chart draws the rates of the sections that compare KeelMQ with another broker.
func chart(saved map[string]*results) string {
	var natsWorkloads []string
	for _, shape := range natsShapes {
		natsWorkloads = append(natsWorkloads, shape.name)
	}
	againstNATS := []series{
		{keelMQ, "KeelMQ, syncing", "keelmq"}, {natsAlways, "JetStream, syncing", "syncing"}, {natsDefault, "JetStream, not syncing (its default)", "unsynced"},
	}
	c := &canvas{y: margin}
	c.panel(saved["java"], "Against ActiveMQ, through the Java client", javaWorkloadNames(), []series{
		{keelMQ, keelMQ, "keelmq"}, {activeMQ, activeMQ, "syncing"}, {floor, "The floor: sync and relay only", "floor"},
	})
	c.panel(saved["nats"], "Against NATS JetStream, through the Go clients, by senders", natsWorkloads, againstNATS)
	c.panel(saved["cluster"], "Three nodes on one machine, by senders", natsWorkloads, againstNATS)
	c.text(margin, "quiet", "Messages of 1 KiB per second, end to end. Longer is better. Each group has its own scale.")
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>Messages per second: KeelMQ beside other brokers</title>
<style>
%[3]s
</style>
<rect class="card" x="0.5" y="0.5" width="%[4]d" height="%[5]d" rx="8"/>
%[6]s</svg>
`, chartWidth, c.y+barHeight+margin, chartStyle, chartWidth-1, c.y+barHeight+margin-1, c.String())
}

func (c *canvas) panel(r *results, title string, workloads []string, all []series) {
	if r == nil || r.Failure != "" {
		return
	}
	c.text(margin, "title", title)
	c.y += barPitch + groupGap
	for i, s := range all {
		const legendPitch = 160
		x := barsLeft + i*legendPitch
		c.bar(x, barHeight, s.class)
		c.text(x+barHeight+6, "quiet", s.legend)
	}
	c.y += barPitch + groupGap
	for _, workload := range workloads {
		var most float64
		for _, s := range all {
			if rate := r.mean(workload, s.system, rateKey); rate > most {
				most = rate
			}
		}
		c.text(margin, "label", workload)
		for _, s := range all {
			rate, width, class := r.mean(workload, s.system, rateKey), 0, "quiet"
			if rate > 0 {
				width = max(1, int(longestBar*rate/most))
			}
			if s.system == keelMQ {
				class = "strong"
			}
			c.bar(barsLeft, width, s.class)
			c.text(barsLeft+width+6, class, number(rate))
			c.y += barPitch
		}
		c.y += groupGap
	}
	c.y += groupGap
}

func (c *canvas) bar(x, width int, class string) {
	fmt.Fprintf(c, `<rect class="%s" x="%d" y="%d" width="%d" height="%d" rx="2"/>`+"\n", class, x, c.y, width, barHeight)
}

func (c *canvas) text(x int, class, text string) {
	fmt.Fprintf(c, `<text class="%s" x="%d" y="%d">%s</text>`+"\n", class, x, c.y+barHeight-2, html.EscapeString(text))
}
