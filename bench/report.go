package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	absent = "n/a"
	// noisyCores is how much other work on the machine earns a section a warning.
	noisyCores = 0.25
)

// A report is Markdown in the making.
type report struct {
	strings.Builder
	saved map[string]*results
}

func markdown(saved map[string]*results, wanted []section) string {
	p := &report{saved: saved}
	hardware := ""
	for _, s := range wanted {
		r := saved[s.name]
		if r == nil {
			continue
		}
		if r.Hardware != hardware {
			hardware = r.Hardware
			p.paragraph("Hardware: " + hardware + ". Clients and brokers share it.")
		}
		if r.Failure == "" {
			s.print(p, r)
			p.paragraph(fmt.Sprintf("%s. %s; %s.", r.Method, strings.Join(r.Software, ", "), r.Taken.Format(time.DateOnly)))
		} else {
			p.paragraph(fmt.Sprintf("**The section %s failed:** %s", s.name, r.Failure))
		}
		p.warnings(r)
	}
	return strings.TrimSuffix(p.String(), "\n")
}

func (p *report) warnings(r *results) {
	noisy := 0
	for _, s := range r.Samples {
		if s.Figures[noiseKey] > noisyCores {
			noisy++
		}
		for _, key := range faultKeys {
			if count := s.Figures[key]; count > 0 {
				p.paragraph(fmt.Sprintf("**Fault:** %.0f %s in a run of %s on %s.", count, key, s.Workload, s.System))
			}
		}
	}
	if noisy > 0 {
		p.paragraph(fmt.Sprintf("**Noise:** other work took over %v cores in %d of %d runs or rounds.", noisyCores, noisy, len(r.Samples)))
	}
}

func (p *report) machine(r *results) {
	p.paragraph("## The machine")
	mean := func(probe string) float64 { return r.median(probe, bareMachine, meanKey) }
	rows := [][]string{{"Probe", "Mean, µs", "p50, µs", "p99, µs"}}
	for _, probe := range []string{roundTrip, smallSync, batchSync, largeSync} {
		rows = append(rows, []string{probe, number(mean(probe)), number(r.median(probe, bareMachine, p50Key)), number(r.median(probe, bareMachine, p99Key))})
	}
	p.table(rows)
	p.paragraph(fmt.Sprintf("Synced bandwidth is %s MiB/s.", number(1e6/mean(largeSync))))
}

func (p *report) java(r *results) {
	p.paragraph("## Against the floor and ActiveMQ, through the Java client")
	header := func(figure string) [][]string {
		return [][]string{{figure, keelMQ, floor, activeMQ, "÷ floor", "Target", "÷ ActiveMQ", "Target"}}
	}
	row := func(workload, key string, ofFloor, ofActiveMQ target) []string {
		return slices.Concat(means(r, workload, key, keelMQ, floor, activeMQ),
			ofFloor.cells(r, workload, key, keelMQ, floor), ofActiveMQ.cells(r, workload, key, keelMQ, activeMQ))
	}
	rate, cpu := header("Messages/s"), header("Broker CPU per message, µs")
	for _, w := range javaTargets {
		if r.has(w.workload) {
			rate = append(rate, row(w.workload, rateKey, w.floor.rate, w.activeMQ.rate))
			cpu = append(cpu, row(w.workload, brokerCPUKey, w.floor.cpu, w.activeMQ.cpu))
		}
	}
	p.table(rate)
	p.table(cpu)

	systems := []string{keelMQ, floor, activeMQ}
	latency := [][]string{append([]string{"p99 of a send / from publish to receive, µs"}, systems...)}
	for _, workload := range slices.DeleteFunc(javaWorkloadNames(), func(w string) bool { return !r.has(w) }) {
		row := []string{workload}
		for _, system := range systems {
			row = append(row, latencies(r, workload, system))
		}
		latency = append(latency, row)
	}
	p.table(latency)
}

// compare has a row for every binary, with this checkout's figures divided by the row's.
func (p *report) compare(r *results) {
	p.paragraph("## Against other builds, through the Java client")
	rows := [][]string{{
		"Workload", "Broker", "Messages/s", "Broker CPU per message, µs", "p99 of a send / from publish to receive, µs",
		"KeelMQ's rate ÷ this", "KeelMQ's CPU ÷ this",
	}}
	for _, s := range r.Samples {
		if slices.ContainsFunc(rows, func(row []string) bool { return row[0] == s.Workload && row[1] == s.System }) {
			continue
		}
		row := []string{s.Workload, s.System}
		var ratios []string
		for _, key := range []string{rateKey, brokerCPUKey} {
			row = append(row, number(r.mean(s.Workload, s.System, key)))
			ratios = append(ratios, target{}.cells(r, s.Workload, key, keelMQ, s.System)[0])
		}
		if s.System == keelMQ {
			clear(ratios)
		}
		rows = append(rows, slices.Concat(row, []string{latencies(r, s.Workload, s.System)}, ratios))
	}
	p.table(rows)
}

func latencies(r *results, workload, system string) string {
	return number(r.median(workload, system, p99Key)) + " / " + number(r.median(workload, system, deliveryP99Key))
}

// means returns a row with the workload's name and each system's mean.
func means(r *results, workload, key string, systems ...string) []string {
	row := []string{workload}
	for _, system := range systems {
		row = append(row, number(r.mean(workload, system, key)))
	}
	return row
}

// cells returns the ratio between two systems' means, with its uncertainty, and the verdict on it.
func (t target) cells(r *results, workload, key, system, other string) []string {
	ratio, verdict := t.judge(r.mean(workload, system, key), r.mean(workload, other, key))
	if fraction := r.uncertainty(workload, system, other, key); measured(fraction) {
		ratio += fmt.Sprintf(" ±%.0f%%", math.Ceil(100*fraction))
	}
	return []string{ratio, verdict}
}

func (p *report) backlog(r *results) {
	p.paragraph("## A backlog of " + depth(r))
	p.goals(r, "backlog", backlogGoals)
}

func (p *report) idle(r *results) {
	p.paragraph("## Idle")
	p.goals(r, "idle", idleGoals)
}

func (p *report) deep(r *results) {
	p.paragraph("## A backlog of " + depth(r))
	shallow := p.saved["backlog"]
	if shallow == nil || shallow.Failure != "" || !slices.Equal(shallow.Software, r.Software) {
		p.paragraph("There is nothing to compare it with: measure `backlog` on the same build.")
		return
	}
	rows := [][]string{{keelMQ, depth(r), depth(shallow), "Ratio", "Target"}}
	both := func(key string) (deep, base float64) {
		return r.median("backlog", keelMQ, key), shallow.median("backlog", keelMQ, key)
	}
	for _, g := range deepGoals {
		rows = append(rows, g.row(both(g.key)))
	}
	deep, base := both("peak_rss_mib")
	p.table(append(rows, []string{"Peak memory, MiB", number(deep), number(base), times(deep / base), "none"}))
}

func depth(r *results) string { return number(r.median("backlog", keelMQ, "messages")) + " messages" }

func (p *report) goals(r *results, workload string, goals []goal) {
	rows := [][]string{{"Figure", keelMQ, activeMQ, "Ratio", "Target"}}
	for _, g := range goals {
		rows = append(rows, againstActiveMQ(r, workload, g))
	}
	p.table(rows)
}

func againstActiveMQ(r *results, workload string, g goal) []string {
	return g.row(r.median(workload, keelMQ, g.key), r.median(workload, activeMQ, g.key))
}

func (g goal) row(ours, theirs float64) []string {
	ratio, verdict := g.judge(ours, theirs)
	return []string{g.label, number(ours), number(theirs), ratio, verdict}
}

func (p *report) nats(r *results) {
	p.paragraph("## Against NATS JetStream, through the Go clients")
	p.paragraph("Messages per second. By default JetStream confirms before it syncs; KeelMQ never does.")
	systems := []string{natsAlways, natsDefault, keelMQ, floor}
	rows := [][]string{slices.Concat([]string{"Senders"}, systems, []string{"÷ JetStream", "Target", "÷ floor"})}
	for _, shape := range natsShapes {
		t := natsTargets[shape]
		cells := t.cells(r, shape.name, rateKey, keelMQ, t.against)
		cells[0] += " of " + strings.TrimPrefix(t.against, "JetStream, ")
		rows = append(rows, slices.Concat(means(r, shape.name, rateKey, systems...), cells, target{}.cells(r, shape.name, rateKey, keelMQ, floor)[:1]))
	}
	p.table(rows)
	p.costs(r, systems)
}

func (p *report) cluster(r *results) {
	p.paragraph("## Three nodes against three JetStream replicas")
	p.paragraph("Messages per second. All three nodes share one disk, and broker CPU is their sum.")
	systems := []string{natsAlways, natsDefault, keelMQ}
	rows := [][]string{slices.Concat([]string{"Senders"}, systems, []string{"÷ sync always", "÷ default"})}
	for _, shape := range natsShapes {
		ratio := func(other string) string { return target{}.cells(r, shape.name, rateKey, keelMQ, other)[0] }
		rows = append(rows, append(means(r, shape.name, rateKey, systems...), ratio(natsAlways), ratio(natsDefault)))
	}
	p.table(rows)
	p.costs(r, systems)
}

func (p *report) costs(r *results, systems []string) {
	rows := [][]string{append([]string{"p99 of a send / broker CPU per message, µs"}, systems...)}
	for _, shape := range natsShapes {
		row := []string{shape.name}
		for _, system := range systems {
			row = append(row, number(r.median(shape.name, system, p99Key))+" / "+number(r.mean(shape.name, system, brokerCPUKey)))
		}
		rows = append(rows, row)
	}
	p.table(rows)
}

func (p *report) clients(r *results) {
	p.paragraph("## The Go client against the Java client, on KeelMQ")
	rows := [][]string{{"Workload", "Figure", goClient, javaClient, "Ratio", "Target"}}
	for _, shape := range javaShapes {
		if !r.has(shape.name) {
			continue
		}
		for _, g := range []goal{
			{"Messages/s", rateKey, clientTargets[shape.name]},
			{label: "Client CPU per message, µs", key: clientCPUKey},
			{label: "Broker CPU per message, µs", key: brokerCPUKey},
		} {
			row := slices.Insert(means(r, shape.name, g.key, goClient, javaClient), 1, g.label)
			rows = append(rows, append(row, g.cells(r, shape.name, g.key, goClient, javaClient)...))
		}
		p99 := goal{label: "p99 of a send, µs"}.row(r.median(shape.name, goClient, p99Key), r.median(shape.name, javaClient, p99Key))
		rows = append(rows, slices.Insert(p99, 0, shape.name))
	}
	p.table(rows)
}

func (p *report) paragraph(text string) { p.WriteString(text + "\n\n") }

// table takes its header as the first row.
func (p *report) table(rows [][]string) {
	for _, row := range slices.Insert(rows, 1, slices.Repeat([]string{"---"}, len(rows[0]))) {
		p.WriteString("| " + strings.Join(row, " | ") + " |\n")
	}
	p.WriteString("\n")
}

func measured(value float64) bool { return !math.IsNaN(value) && !math.IsInf(value, 0) }

func format(layout string, value float64) string {
	if !measured(value) {
		return absent
	}
	return fmt.Sprintf(layout, value)
}

func times(ratio float64) string { return format("%.2f", ratio) }

func number(value float64) string {
	if measured(value) && value >= 100 {
		return humanize.Comma(int64(math.Round(value)))
	}
	return format("%.3g", value)
}
