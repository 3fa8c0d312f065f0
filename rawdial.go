package keelmq

import (
	"context"
	"crypto/tls"

	"github.com/keelmq/keelmq/internal/rawdial"
)

func init() { rawdial.Parse = parseForRawDial }

func parseForRawDial(url string, config *tls.Config) (rawdial.Broker, error) {
	s, err := parseURL(url)
	if err != nil {
		return rawdial.Broker{}, err
	}
	broker := rawdial.Broker{User: s.user, Password: s.password}
	for _, e := range s.endpoints {
		dial := func(ctx context.Context) (*rawdial.Stream, error) {
			c, terms, err := handshake(ctx, &e, config)
			if err != nil {
				return nil, err
			}
			return &rawdial.Stream{Writer: c.stream, Closer: c.socket, Decoder: c.decoder, Terms: terms}, nil
		}
		broker.Endpoints = append(broker.Endpoints, rawdial.Endpoint{Name: e.String(), Dial: dial})
	}
	return broker, nil
}
