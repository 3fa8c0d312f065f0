package openwire

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestRecycledCommandLeavesNothingInTheNext(t *testing.T) {
	f := Format{Version: MaxVersion}
	bare := []Command{&Message{}, &MessageAck{}, &MessageDispatch{}}
	for _, used := range randomCommands(rand.New(rand.NewPCG(1, 1)), MaxVersion, 4) {
		Recycle(must(newDecoder(f, bytes.NewReader(encodeAll(f, used))).Decode()))
		wantCommands(t, f, encodeAll(f, bare...), bare...)
	}
}
