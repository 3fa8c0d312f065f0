package conn

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

func TestOnlyNeighboursShareAnAcknowledgement(t *testing.T) {
	for merges, want := range map[bool][]string{
		true:  {"a 1..3 ×3", "a 5", "a 4", "b 5..6 ×2", "a 7", "other", "a 8", "a 9"},
		false: {"a 1", "a 2", "a 3", "a 5", "a 4", "b 5", "b 6", "a 7", "other", "a 8", "a 9"},
	} {
		format := openwire.Format{Version: openwire.MaxVersion}
		c := &Conn{ctx: t.Context(), encoder: openwire.NewEncoder(format), IsKeelMQ: merges}
		a, b := &Subscription{Conn: c, ID: openwire.ConsumerID{Value: 'a'}}, &Subscription{Conn: c, ID: openwire.ConsumerID{Value: 'b'}}
		consume := func(s *Subscription, orders ...int64) {
			for _, order := range orders {
				d := &openwire.MessageDispatch{ConsumerID: s.ID, Destination: openwire.Destination{Kind: openwire.Queue, Name: "q"}, Message: &openwire.Message{
					MessageID: openwire.MessageID{ProducerID: openwire.ProducerID{ConnectionID: "peer"}, ProducerSequenceID: order, BrokerSequenceID: order},
				}}
				if order == 9 {
					d.Destination.Name = "another member of a composite"
				}
				s.Acknowledge(d, order)
			}
		}
		consume(a, 1, 2, 3, 5, 4)
		consume(b, 5, 6)
		consume(a, 7)
		if err := c.Post(&openwire.FlushCommand{}); err != nil {
			t.Fatal(err)
		}
		consume(a, 8, 9)
		a.detach()

		var got []string
		decoder := openwire.NewDecoder(bytes.NewReader(c.out), 0)
		for decoder.SetFormat(format); ; {
			command, err := decoder.Decode()
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				t.Fatal(err)
			}
			switch ack, ok := command.(*openwire.MessageAck); {
			case !ok:
				got = append(got, "other")
			case ack.AckType == openwire.AckIndividual:
				got = append(got, fmt.Sprintf("%c %d", ack.ConsumerID.Value, ack.LastMessageID.BrokerSequenceID))
			default:
				got = append(got, fmt.Sprintf("%c %d..%d ×%d", ack.ConsumerID.Value, ack.FirstMessageID.BrokerSequenceID, ack.LastMessageID.BrokerSequenceID, ack.MessageCount))
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("merging %v: got %q, want %q", merges, got, want)
		}
	}
}
