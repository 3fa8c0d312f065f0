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
		p.paragraph(fmt.Sprintf("**Noise:** other work took over %v cores in %d of %d runs.", noisyCores, noisy, len(r.Samples)))
	}
}

func (p *report) machine(r *results) {
	p.paragraph("## The machine's limits")
	mean := func(probe string) float64 { return r.median(probe, bareMachine, meanKey) }
	rows := [][]string{{"Probe", "Mean, µs", "p50, µs", "p99, µs"}}
	for _, probe := range []string{roundTrip, smallSync, batchSync, largeSync} {
		rows = append(rows, []string{probe, number(mean(probe)), number(r.median(probe, bareMachine, p50Key)), number(r.median(probe, bareMachine, p99Key))})
	}
	p.table(rows)
	p.paragraph(fmt.Sprintf("Synced bandwidth is %s MiB/s. Each limit below leaves out the work of delivering and acknowledging, which KeelMQ's rate includes.", number(1e6/mean(largeSync))))

	rows = [][]string{{"Senders", "Limited by", "Limit, messages/s", keelMQ, "Share of the limit"}}
	for _, limit := range []struct {
		shape
		by   string
		rate float64
	}{
		{unsynced, "a round trip each", 1e6 / mean(roundTrip)},
		{oneWaiting, "a round trip and a sync each", 1e6 / (mean(roundTrip) + mean(smallSync))},
		{manyWaiting, "a round trip and a sync for 32", 32e6 / (mean(roundTrip) + mean(batchSync))},
		{pipelined, "synced bandwidth", 1e6 * largeSyncBytes / bodyBytes / mean(largeSync)},
	} {
		rate := r.median(limit.name, keelMQ, rateKey)
		rows = append(rows, []string{limit.name, limit.by, number(limit.rate), number(rate), format("%.0f%%", math.Floor(100*rate/limit.rate))})
	}
	p.table(rows)
}

func (p *report) java(r *results) {
	p.paragraph("## Against ActiveMQ, through the Java client")
	header := func(figure string) [][]string { return [][]string{{figure, keelMQ, activeMQ, "Ratio", "Target"}} }
	rate, cpu, p99 := header("Messages/s"), header("Broker CPU per message, µs"), header("p99 send latency, µs")
	for _, w := range javaTargets {
		rate = append(rate, againstActiveMQ(r, w.workload, goal{w.workload, rateKey, w.rate}))
		cpu = append(cpu, againstActiveMQ(r, w.workload, goal{w.workload, brokerCPUKey, w.cpu}))
		p99 = append(p99, againstActiveMQ(r, w.workload, goal{w.workload, p99Key, p99Target}))
	}
	p.table(rate)
	p.table(cpu)
	p.table(p99)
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
	rows := [][]string{slices.Concat([]string{"Senders"}, natsSystems, []string{"Ratio", "Target"})}
	for _, shape := range natsShapes {
		t := natsTargets[shape]
		ratio, verdict := t.judge(r.median(shape.name, keelMQ, rateKey), r.median(shape.name, t.against, rateKey))
		rows = append(rows, append(across(r, shape, natsSystems, rateKey), ratio+" × "+strings.TrimPrefix(t.against, "JetStream, "), verdict))
	}
	p.table(rows)
	p.costs(r)
}

func (p *report) cluster(r *results) {
	p.paragraph("## Three nodes against three JetStream replicas")
	p.paragraph("Messages per second. All three nodes share one disk, and broker CPU is their sum.")
	rows := [][]string{slices.Concat([]string{"Senders"}, natsSystems, []string{"Ratio to sync always", "Ratio to default"})}
	for _, shape := range natsShapes {
		rate := func(system string) float64 { return r.median(shape.name, system, rateKey) }
		rows = append(rows, append(across(r, shape, natsSystems, rateKey), times(rate(keelMQ)/rate(natsAlways)), times(rate(keelMQ)/rate(natsDefault))))
	}
	p.table(rows)
	p.costs(r)
}

func (p *report) costs(r *results) {
	rows := [][]string{append([]string{"p99 send latency / broker CPU per message, µs"}, natsSystems...)}
	for _, shape := range natsShapes {
		row := across(r, shape, natsSystems, p99Key)
		for i, system := range natsSystems {
			row[i+1] += " / " + number(r.median(shape.name, system, brokerCPUKey))
		}
		rows = append(rows, row)
	}
	p.table(rows)
}

func across(r *results, shape shape, systems []string, key string) []string {
	row := []string{shape.name}
	for _, system := range systems {
		row = append(row, number(r.median(shape.name, system, key)))
	}
	return row
}

func (p *report) clients(r *results) {
	p.paragraph("## The Go client against the Java client, on KeelMQ")
	rows := [][]string{{"Workload", "Figure", goClient, javaClient, "Ratio"}}
	for _, shape := range javaShapes {
		for _, figure := range []struct{ label, key string }{
			{"Messages/s", rateKey}, {"Client CPU per message, µs", clientCPUKey}, {"p99 send latency, µs", p99Key},
		} {
			inGo, inJava := r.median(shape.name, goClient, figure.key), r.median(shape.name, javaClient, figure.key)
			rows = append(rows, []string{shape.name, figure.label, number(inGo), number(inJava), times(inGo / inJava)})
		}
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
