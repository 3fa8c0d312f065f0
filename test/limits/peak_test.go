//go:build linux && !race

package limits

import "testing"

// The race detector would only repeat this test, since the broker is built without it.
func TestTheBrokerKeepsWithinItsMemoryWhenEveryShareIsFull(t *testing.T) {
	r := newBareRig(t, t.TempDir(), 128, "")
	r.fillEveryShare()
	r.checkPeak()
	t.Log(r.figures)
}

func TestTheBrokerKeepsWithinItsMemoryWhenAFullPoolOfConnectionsStopsMidFrame(t *testing.T) {
	r := newBareRig(t, t.TempDir(), 96, "")
	r.stopFullPoolMidFrame()
	r.checkPeak()
	t.Log(r.figures)
}

func TestTheBrokerKeepsWithinItsMemoryWhenManySendersStopMidFrame(t *testing.T) {
	r := newBareRig(t, t.TempDir(), 128, "")
	r.stopSendersMidFrame(2000)
	r.checkPeak()
	t.Log(r.figures)
}
