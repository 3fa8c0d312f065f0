package model

import (
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestNameTreeAgreesWithMatch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func() Destination {
		segments := make([]string, 1+random.IntN(4))
		for i := range segments {
			segments[i] = []string{"a", "a", "b", "b", "cc", "", "*", "*", ">"}[random.IntN(9)]
		}
		return Destination{Kind: Queue + DestinationKind(random.IntN(2)), Name: strings.Join(segments, ".")}
	}
	for range 60 {
		var tree NameTree[int]
		names := map[int]Destination{}
		check := func(lookup string, asked Destination, got iter.Seq[int], wanted func(stored string) bool) {
			t.Helper()
			var want []int
			for item, stored := range names {
				if stored.Kind == asked.Kind && wanted(stored.Name) {
					want = append(want, item)
				}
			}
			if slices.Sort(want); !slices.Equal(slices.Sorted(got), want) {
				t.Fatalf("%s(%v) in %v: got %v, want %v", lookup, asked, names, slices.Sorted(got), want)
			}
			for range got {
				break // the runtime panics if the lookup goes on
			}
		}
		size := 1 + random.IntN(300)
		for range 2 * size {
			item := random.IntN(size)
			if old, ok := names[item]; ok && random.IntN(2) == 0 {
				tree.Remove(old, item)
				delete(names, item)
			} else if !ok {
				names[item] = draw()
				tree.Add(names[item], item)
			}
			asked := draw()
			tree.Remove(asked, -1)
			check("Matching", asked, tree.Matching(asked), func(stored string) bool { return Match(stored, asked.Name) })
			check("Covering", asked, tree.Covering(asked), func(stored string) bool { return Covers(stored, asked.Name) })
			check("Within", asked, tree.Within(asked), func(stored string) bool { return Match(asked.Name, stored) })
			var found []int
			for search := tree.Search(asked); !search.Done(); {
				found = search.Step(found)
			}
			if want := slices.Collect(tree.Within(asked)); !slices.Equal(found, want) {
				t.Fatalf("Search(%v) in %v: got %v, want %v", asked, names, found, want)
			}
		}
		for item, name := range names {
			tree.Remove(name, item)
		}
		for _, root := range tree.roots {
			if root.branches != nil || root.entries.Len() > 0 {
				t.Fatal("an empty tree still has nodes")
			}
		}
	}
}
