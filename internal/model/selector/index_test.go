package selector

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/keelmq/keelmq/internal/codec/primitive"
)

func TestIndexFindsEverySelectorThatMatches(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	term := func() string {
		name, constant := pick("a", "b"), pick("'x'", "'7'", "'007'", "'7.0'", "'true'", "''", "7", "8", "16777217", "7.0", "TRUE")
		return pick(name+" = "+constant, name+" = "+constant, name+" <> "+constant, "7 = "+name, name+" IN ('x', '7', '07')", "a = b", name+" IS NULL")
	}
	values := []primitive.Value{
		{}, primitive.String("x"), primitive.String("7"), primitive.String("+07"), primitive.String("7.0"), primitive.String(""), primitive.String("true"),
		primitive.Byte(7), primitive.Short(7), primitive.Int(8), primitive.Long(7), primitive.Long(16777217), primitive.Float(16777216), primitive.Double(7),
		primitive.Bool(true), primitive.Bool(false), primitive.Char('x'), primitive.Bytes([]byte("x")),
	}
	var index Index[int]
	selectors := map[int]*Selector{}
	for range 3000 {
		if item := random.IntN(60); selectors[item] != nil {
			index.Remove(selectors[item], item)
			delete(selectors, item)
		} else {
			selectors[item] = mustParse(t, pick("", ConvertPrefix)+pick(term(), term(), term()+" AND "+term(), term()+" OR "+term(), "NOT ("+term()+")"))
			index.Add(selectors[item], item)
		}
		message := properties{"a": values[random.IntN(len(values))], "b": values[random.IntN(len(values))]}
		candidates := slices.Sorted(index.Candidates(message))
		if all := slices.Collect(index.All()); len(slices.Compact(slices.Clone(candidates))) != len(candidates) || len(all) != len(selectors) || index.Len() != len(all) {
			t.Fatalf("of %d items, all are %v and the candidates are %v", len(selectors), all, candidates)
		}
		for item, s := range selectors {
			if !s.Matches(message) {
				continue
			}
			if !slices.Contains(candidates, item) {
				t.Fatalf("%q matches %v, and is no candidate", s, message)
			}
			if !s.HasKey(message) {
				continue
			}
			rivals := slices.Collect(index.Rivals(s))
			if i := slices.IndexFunc(candidates, func(other int) bool { return !slices.Contains(rivals, other) }); i >= 0 {
				t.Fatalf("%q is a candidate for %v, and no rival of %q", selectors[candidates[i]], message, s)
			}
		}
	}
}

func TestIndexLeavesOutTheOtherValues(t *testing.T) {
	for _, form := range []string{"id = 'v%d'", "'v%d' = id", "n = %d", "id IN ('v%d', 'w')", "kind = 'reply' AND id = 'v%d' AND n > 0", ConvertPrefix + "text = %d"} {
		var index Index[int]
		for i := range 100 {
			index.Add(mustParse(t, fmt.Sprintf(form, i)), i)
		}
		message := properties{"id": primitive.String("v42"), "n": primitive.Long(42), "text": primitive.String("42"), "kind": primitive.String("reply")}
		if got := slices.Collect(index.Candidates(message)); !slices.Equal(got, []int{42}) {
			t.Errorf("%s: the candidates are %v", form, got)
		}
	}
}
