package main

import (
	"testing"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/keelmqtest"
)

func TestHelloTakesWhatItSent(t *testing.T) {
	broker := keelmqtest.Start(t)
	if err := hello(t.Context(), broker.URL()); err != nil {
		t.Fatal(err)
	}
	for m, err := range broker.Client().Browse(t.Context(), keelmq.Queue("greetings")) {
		t.Errorf("the queue still has %v, %v", m, err)
	}
}
