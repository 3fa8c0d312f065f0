// Command bench measures KeelMQ beside ActiveMQ, NATS JetStream and the machine's own limits, and writes the tables
// and the chart of docs/performance.md. Run it in its own directory, on Linux.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// A section is measured and saved as a whole, and makes one part of the report.
type section struct {
	name, about string
	measure     func(*session, context.Context) error
	print       func(*report, *results)
}

var sections = []section{
	{name: "machine", about: "sync latency, synced bandwidth, loopback round trip, and how near KeelMQ comes", measure: (*session).machine, print: (*report).machine},
	{name: "java", about: "five workloads through the Java client, against ActiveMQ", measure: (*session).java, print: (*report).java},
	{name: "backlog", about: "fill, kill, restart and drain, against ActiveMQ", measure: (*session).backlog, print: (*report).backlog},
	{name: "deep", about: "the same on KeelMQ alone, at ten times the depth", measure: (*session).deep, print: (*report).deep},
	{name: "idle", about: "start and memory, against ActiveMQ", measure: (*session).idle, print: (*report).idle},
	{name: "nats", about: "through the Go clients, against JetStream", measure: (*session).nats, print: (*report).nats},
	{name: "cluster", about: "three nodes against three JetStream replicas", measure: (*session).cluster, print: (*report).cluster},
	{name: "clients", about: "the Go client against the Java client, on KeelMQ", measure: (*session).clients, print: (*report).clients},
}

type options struct {
	runs             int
	warmup, duration time.Duration

	javaRuns, slowRuns, javaWarmup, javaSeconds, messages int

	out, data, keelmq string
	reportOnly        bool
	sections          []section
}

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	var err error
	if address := os.Getenv(echoVariable); address != "" {
		err = serveEcho(address)
	} else {
		err = run(ctx)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseOptions() (o options, err error) {
	flag.IntVar(&o.runs, "runs", 3, "runs of each case through a Go client")
	flag.DurationVar(&o.warmup, "warmup", time.Second, "least time before each is measured")
	flag.DurationVar(&o.duration, "duration", 5*time.Second, "time for which each is measured")
	flag.IntVar(&o.javaRuns, "java-runs", 3, "runs of each case in java and idle")
	flag.IntVar(&o.slowRuns, "slow-runs", 1, "runs of each case in backlog, deep and clients")
	flag.IntVar(&o.javaWarmup, "java-warmup", 20, "`seconds` before each is measured; fewer leave the JVMs cold, which flatters KeelMQ")
	flag.IntVar(&o.javaSeconds, "java-seconds", 10, "`seconds` for which each is measured")
	flag.IntVar(&o.messages, "messages", 1_000_000, "depth of the backlog")
	flag.StringVar(&o.out, "out", "results", "`directory` for each section's raw results, report.md and performance.svg")
	flag.StringVar(&o.data, "data", "/var/tmp", "`directory` on the disk to measure, for the brokers' data")
	flag.StringVar(&o.keelmq, "keelmq", "", "`binary` to measure (default: build this checkout with CGO_ENABLED=0)")
	flag.BoolVar(&o.reportOnly, "report", false, "measure nothing, and report on the saved results")
	flag.Usage = func() {
		fmt.Fprint(os.Stderr, "usage: go run -C bench . [FLAG...] [SECTION...]\n\nSections:\n")
		for _, s := range sections {
			fmt.Fprintf(os.Stderr, "  %-8s %s\n", s.name, s.about)
		}
		fmt.Fprint(os.Stderr, "\nFlags:\n")
		flag.PrintDefaults()
	}
	flag.Parse()
	var names []string
	for flag.NArg() > 0 { // flags may follow sections
		names = append(names, flag.Arg(0))
		if err := flag.CommandLine.Parse(flag.Args()[1:]); err != nil {
			return o, err
		}
	}
	for _, name := range names {
		if !slices.ContainsFunc(sections, func(s section) bool { return s.name == name }) {
			return o, fmt.Errorf("%q is not a section: see --help", name)
		}
	}
	if min(o.runs, o.javaRuns, o.slowRuns, o.javaSeconds, o.messages) < 1 || o.duration <= 0 || o.warmup < 0 || o.javaWarmup < 0 {
		return o, errors.New("runs, durations and --messages must be positive, and a warm-up cannot be negative")
	}
	for _, s := range sections {
		if slices.Contains(names, s.name) || len(names) == 0 {
			o.sections = append(o.sections, s)
		}
	}
	return o, nil
}

// run goes on after a section fails, so that one bad run does not cost the rest.
func run(ctx context.Context) error {
	o, err := parseOptions()
	if err != nil {
		return err
	}
	var failures []error
	if !o.reportOnly {
		s, err := newSession(ctx, o)
		if err != nil {
			return err
		}
		for _, section := range o.sections {
			if err := s.take(ctx, section); ctx.Err() != nil {
				return context.Cause(ctx)
			} else if err != nil {
				log.Printf("%s failed: %v", section.name, err)
				failures = append(failures, fmt.Errorf("%s: %w", section.name, err))
			}
		}
	}
	saved, err := loadResults(o.out)
	if err == nil {
		fmt.Print(markdown(saved, o.sections))
		err = errors.Join(
			os.WriteFile(filepath.Join(o.out, "report.md"), []byte(markdown(saved, sections)), 0o644),
			os.WriteFile(filepath.Join(o.out, "performance.svg"), []byte(chart(saved)), 0o644),
		)
	}
	return errors.Join(append(failures, err)...)
}
