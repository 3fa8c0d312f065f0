package node

import (
	"strings"
	"testing"
)

func TestAMajorityWithoutALeaderIsAnElection(t *testing.T) {
	for inTouch, want := range map[int]string{1: "1 of 3 voters are in touch, and it takes 2", 2: "an election is under way", 3: "an election is under way"} {
		if got := whyNoLeader(inTouch, 3); !strings.Contains(got, want) {
			t.Errorf("with %d in touch: got %q, want %q", inTouch, got, want)
		}
	}
}
