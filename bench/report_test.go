package main

import (
	"encoding/xml"
	"math"
	"strings"
	"testing"
)

func TestNoMissIsRoundedIntoSuccess(t *testing.T) {
	for _, c := range []struct {
		target
		ours, theirs float64
		want         string
	}{
		{atLeast(2), 1999, 1000, "1.99 ≥ 2: **missed**"},
		{atLeast(2), 2000, 1000, "2.00 ≥ 2: met"},
		{atMost(0.25), 2501, 10000, "0.26 ≤ 0.25: **missed**"},
		{atMost(0.25), 25, 100, "0.25 ≤ 0.25: met"},
		{atLeast(2), 5, 0, "n/a ≥ 2: not measured"},
		{atMost(1), math.NaN(), 1, "n/a ≤ 1: not measured"},
	} {
		if ratio, verdict := c.judge(c.ours, c.theirs); ratio+" "+verdict != c.want {
			t.Errorf("%v / %v gave %s %s, want %s", c.ours, c.theirs, ratio, verdict, c.want)
		}
	}
}

func TestReportHasMeansAndHidesNoFault(t *testing.T) {
	dir := t.TempDir()
	for _, s := range sections {
		r := results{Section: s.name}
		for _, line := range []string{
			"broker=KeelMQ msgs_per_s=8000", "broker=KeelMQ msgs_per_s=100 lost=3", "broker=KeelMQ msgs_per_s=900",
			"broker=ActiveMQ msgs_per_s=2500", "broker=Floor msgs_per_s=4000",
		} {
			run, err := parseResult("workload=durable-1 " + line)
			if err != nil {
				t.Fatal(err)
			}
			r.Samples = append(r.Samples, run)
		}
		if err := r.save(dir); err != nil {
			t.Fatal(err)
		}
	}
	saved, err := loadResults(dir)
	if err != nil {
		t.Fatal(err)
	}
	text, svg := markdown(saved, sections), chart(saved)
	for _, want := range []string{
		"| durable-1 | 3,000 | 4,000 | 2,500 | 0.75 | ≥ 0.8: **missed** | 1.20 | ≥ 1.5: **missed** |", "3 lost in a run of durable-1 on KeelMQ",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("the report lacks %q:\n%s", want, text)
		}
	}
	if strings.Contains(text, ": met") || strings.Contains(text+svg, "NaN") {
		t.Errorf("what was not measured is shown as if it were:\n%s\n%s", text, svg)
	}
	var drawn struct {
		Text []string `xml:"text"`
	}
	if err := xml.Unmarshal([]byte(svg), &drawn); err != nil || !strings.Contains(strings.Join(drawn.Text, " "), "durable-1 3,000 2,500 4,000") {
		t.Errorf("the chart says %q (%v)", drawn.Text, err)
	}
}

func TestNoVerdictRestsOnAFailedSectionOrAnotherBuild(t *testing.T) {
	fast := []sample{{"durable-1", keelMQ, figures{rateKey: 9000}}, {"durable-1", activeMQ, figures{rateKey: 1000}}}
	filled := []sample{{"backlog", keelMQ, figures{deepGoals[0].key: 1000}}}
	saved := map[string]*results{
		"java":    {Samples: fast, Failure: "no room"},
		"backlog": {Samples: filled, Software: []string{"old"}},
		"deep":    {Samples: filled, Software: []string{"new"}},
	}
	if text := markdown(saved, sections) + chart(saved); strings.Contains(text, ": met") || strings.Contains(text, "9,000") || !strings.Contains(text, "no room") {
		t.Errorf("got\n%s", text)
	}
}

func TestUncertaintyLeavesOutADriftThatBothSystemsShare(t *testing.T) {
	cell := func(ours, theirs []float64) string {
		var r results
		for i := range ours {
			r.add("w", keelMQ, figures{rateKey: ours[i]})
			r.add("w", floor, figures{rateKey: theirs[i]})
		}
		return target{}.cells(&r, "w", rateKey, keelMQ, floor)[0]
	}
	if got := cell([]float64{100, 200, 300}, []float64{200, 400, 600}); got != "0.50 ±0%" {
		t.Errorf("a steady ratio gave %s", got)
	}
	// The rounds are 10% off, so the standard error of four is 10% / √3.
	if got := cell([]float64{90, 110, 90, 110}, []float64{200, 200, 200, 200}); got != "0.50 ±12%" {
		t.Errorf("a ratio that swings gave %s", got)
	}
}

func TestRunsHaveMedians(t *testing.T) {
	var r results
	for _, millis := range []float64{900, 10, 30} {
		r.add("idle", keelMQ, figures{"listening_ms": millis})
		r.add("idle", activeMQ, figures{"listening_ms": 1000})
	}
	if text, want := markdown(map[string]*results{"idle": &r}, sections), "| 30 | 1,000 | 0.03 | ≤ 0.1: met |"; !strings.Contains(text, want) {
		t.Errorf("the report lacks %q:\n%s", want, text)
	}
}
