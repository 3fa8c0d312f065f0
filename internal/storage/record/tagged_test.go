package record

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/model"
)

func withField(b []byte, t tag) []byte {
	c := coder{buf: slices.Clone(b)}
	c.tagged(field{t, true, func(c *coder) { c.text(new("later")) }})
	return c.buf
}

func TestARowSkipsAnOptionalFieldAndRefusesARequiredOne(t *testing.T) {
	row := &SubscriptionRow{ID: 7, ClientID: "app", Name: "s", User: "alice"}
	save := SaveRow(row)
	var state State
	err := state.AddRow(save.Key.Table, withField(save.Value, optional(99)))
	requireSame(t, rowsOf(&state), []Row{row}, err)

	err = state.AddRow(save.Key.Table, withField(save.Value, required(99)))
	if !errors.Is(err, ErrMalformed) || !strings.Contains(err.Error(), "required field 99, perhaps from a newer KeelMQ") {
		t.Errorf("a required field that is unknown gives %v", err)
	}
}

func TestAnEnvelopeKeepsTheFieldsThatItSkips(t *testing.T) {
	plain := EncodeHeader(&model.Header{Type: "order"})
	later := withField(plain, optional(99))
	later[0] = taggedEnvelope
	var h model.Header
	err := DecodeHeader(&h, later)
	requireSame(t, h.Type, "order", err)
	requireSame(t, EncodeHeader(&h), later, nil)
	requireSame(t, Record{&Put{Header: later}}.Format(), Format2, nil)

	if err := DecodeHeader(&h, withField(later, required(99))); !errors.Is(err, ErrMalformed) {
		t.Errorf("a required field that is unknown gives %v", err)
	}
}

// A node of format 1 must stop at the record, and not store a row that it cannot load.
func TestARecordStatesTheLowestFormatThatHoldsIt(t *testing.T) {
	owned := &SubscriptionRow{ID: 7, User: "alice"}
	for name, c := range map[string]struct {
		op   Op
		want Format
	}{
		"no tagged field":           {SaveRow(&SubscriptionRow{ID: 7}), Format1},
		"a tagged field":            {SaveRow(owned), Format2},
		"a tagged field left out":   {Format1.SaveRow(owned), Format1},
		"a new table":               {SaveRow(&FormatRow{Format2}), Format2},
		"an erasure in a new table": {EraseRow(&ConnectionRow{ID: 7}), Format2},
	} {
		encoded := Record{c.op}.Encode()
		if got := EncodedFormat(encoded); got != c.want {
			t.Errorf("%s: format %d, want %d", name, got, c.want)
		}
	}
	requireSame(t, Format1.SaveRow(owned), SaveRow(&SubscriptionRow{ID: 7}), nil)
}
