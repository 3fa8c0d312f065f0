package dedup

import (
	"testing"

	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

func TestDigestOfACompositeIsTheOneThatEarlierReleasesStored(t *testing.T) {
	m := &model.Message{Header: model.Header{Destination: model.Destination{Kind: model.Queue, Name: "queue://a,queue://b"}}}
	got, _ := digestOf(model.WithProperties(m, primitive.Map{"_AMQ_DUPL_ID": primitive.String("key")}))
	if want := record.DigestOf([]byte("\x1bqueue://queue://a,queue://bkey")); got != want {
		t.Errorf("got %x, want %x", got, want)
	}
}
