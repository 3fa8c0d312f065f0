package main

import (
	"context"
	"errors"

	"github.com/keelmq/keelmq/internal/testkit/testnet"
)

const linkWorkload = "link"

func (s *session) link(ctx context.Context) (err error) {
	sites, err := testnet.NewSites(ctx, siteRoundTrip)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, sites.Close()) }()
	s.results.Method = runCount(s.runs)
	for range s.runs {
		line, err := s.probeLine(ctx, sites)
		if err != nil {
			return err
		}
		s.record(linkWorkload, bareLine, line)
	}
	return nil
}

func (p *report) link(r *results) {
	p.paragraph("## A link between two sites")
	p.table([][]string{
		{"Figure", bareLine},
		{"Round trip when idle, ms", number(r.median(linkWorkload, bareLine, roundTripKey))},
		{"Messages/s", number(r.median(linkWorkload, bareLine, rateKey))},
	})
}
