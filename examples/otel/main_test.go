package main

import (
	"testing"

	"github.com/keelmq/keelmq/keelmqtest"
)

func TestHandlerSpanIsAChildOfTheSend(t *testing.T) {
	spans, err := exchange(t.Context(), keelmqtest.Start(t).URL())
	if err != nil || len(spans) != 2 {
		t.Fatalf("got %d spans and the error %v", len(spans), err)
	}
	if send, process := spans[0].SpanContext(), spans[1].Parent(); !process.IsRemote() || process.SpanID() != send.SpanID() || process.TraceID() != send.TraceID() {
		t.Errorf("the handler's parent is %v, not %v", process, send)
	}
}
