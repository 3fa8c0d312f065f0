package merge

import (
	"errors"
	"strings"
	"testing"
)

func TestMergeGivesEachSubscriptionExactlyItsBacklogOrRefuses(t *testing.T) {
	// A backlog is "messages it holds/messages it matches", one letter each, and ends with "!" if the target has it already.
	for _, test := range []struct{ backlogs, order, refusal string }{
		{"cd/abcd abcd/abcd", "abcd", ""},
		{"ac/ac cd/abcd bd/bd", "abcd", ""},
		{"aba/ab ba/ab", "", HasGaps},
		{"aab/ab b/ab", "aab", ""},
		{"abc/abc! bc/abc /abc", "abc", ""},
		{"abc/abc ac/abc", "", HasGaps},
		{"ab/ab ba/ab", "", HasGaps},
		{"ab/ab b/ab!", "", ExistsEarly},
		{"ab/a", "", WouldMiss},
	} {
		specs := strings.Fields(test.backlogs)
		g := New(len(specs))
		for b, spec := range specs {
			g.Backlogs[b].Exists = strings.HasSuffix(spec, "!")
			holds, _, _ := strings.Cut(spec, "/")
			for _, letter := range []byte(holds) {
				err := g.Add(int32(b), Identity{letter}, func() (matchedBy []int32, _ error) {
					for i, other := range specs {
						if strings.LastIndexByte(other, letter) > strings.IndexByte(other, '/') {
							matchedBy = append(matchedBy, int32(i))
						}
					}
					return matchedBy, nil
				})
				if err != nil {
					t.Fatal(err)
				}
			}
		}
		order, err := g.Order()
		var got []byte
		for _, at := range order {
			got = append(got, g.Messages[at].Identity[0])
		}
		if c, _ := errors.AsType[Conflict](err); c.Reason != test.refusal || string(got) != test.order {
			t.Errorf("%s gives %q and %v, want %q and %q", test.backlogs, got, err, test.order, test.refusal)
		}
	}
}
