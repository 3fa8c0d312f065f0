package auth

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/model"
)

func named(text string) model.Destination { return model.ParseDestination(text, model.Queue) }

func TestRightsAreDeniedUnlessGranted(t *testing.T) {
	a := New([]User{{Name: "ann", Groups: []string{"in", "out"}}, {Name: "bob"}}, []Group{
		{Name: "in", Read: []model.Destination{named("a.*")}},
		{Name: "out", Write: []model.Destination{named("topic://a.>")}, Admin: []model.Destination{named(">")}},
	})
	for _, c := range []struct {
		user   string
		action model.Action
		name   string
		want   bool
	}{
		{"ann", model.Read, "a.b", true}, {"ann", model.Read, "a.*", true}, {"ann", model.Write, "topic://a.b.c", true}, {"ann", model.Admin, "x", true},
		{"ann", model.Read, "a.>", false}, {"ann", model.Read, "*.b", false}, {"ann", model.Read, "topic://a.b", false}, {"ann", model.Write, "a.b", false},
		{"ann", model.Read, "x", false}, {"ann", model.Admin, "temp-queue://x", false}, {"bob", model.Read, "a.b", false}, {"", model.Read, "a.b", false},
	} {
		if got := a.Allows(&model.Principal{Name: c.user}, "", c.action, named(c.name)); got != c.want {
			t.Errorf("%q may %s %s: %v", c.user, c.action, c.name, got)
		}
	}
	d := named("topic://a.b.c")
	if n := testing.AllocsPerRun(10, func() { a.Allows(&model.Principal{Name: "ann"}, "", model.Write, d) }); n > 0 {
		t.Errorf("a check allocates %v times", n)
	}
}

func TestPatternsAgreeWithTheBroker(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	name := func() string {
		segments := make([]string, 1+random.IntN(4))
		for i := range segments {
			segments[i] = []string{"a", "a", "b", "b", "", "*", "*", ">"}[random.IntN(8)]
		}
		return strings.Join(segments, ".")
	}
	for range 2000 {
		group := Group{Name: "g"}
		granted := []string{name(), name(), name()}
		for _, pattern := range granted {
			group.Read = append(group.Read, model.Destination{Kind: model.Queue, Name: pattern})
		}
		a := New([]User{{Name: "ann", Groups: []string{"g"}}}, []Group{group})
		for range 20 {
			asked := name()
			if want := slices.ContainsFunc(granted, func(p string) bool { return model.Covers(p, asked) }); a.Allows(&model.Principal{Name: "ann"}, "", model.Read, model.Destination{Kind: model.Queue, Name: asked}) != want {
				t.Fatalf("%q cover %q: want %v", granted, asked, want)
			}
		}
	}
}

func BenchmarkAllows(b *testing.B) {
	for _, n := range []int{1, 10_000} {
		b.Run(fmt.Sprint(n, " patterns"), func(b *testing.B) {
			g := Group{Name: "g"}
			for i := range n {
				g.Write = append(g.Write, named(fmt.Sprintf("orders.%d.>", i)))
			}
			a, d := New([]User{{Name: "ann", Groups: []string{"g"}}}, []Group{g}), named("orders.0.eu")
			for b.Loop() {
				a.Allows(&model.Principal{Name: "ann"}, "", model.Write, d)
			}
		})
	}
}

func TestAmongThousandsOfADirectorysGroupsOnlyTheBrokersCount(t *testing.T) {
	a := New(nil, []Group{{Name: "g05000", Read: []model.Destination{named("a")}}, {Name: "other", Read: []model.Destination{named("b")}}})
	who := &model.Principal{Name: "ann", Source: model.LDAPSource}
	for i := range 10_000 {
		who.Groups = append(who.Groups, fmt.Sprintf("g%05d", i))
	}
	if !a.Allows(who, "", model.Read, named("a")) || a.Allows(who, "", model.Read, named("b")) {
		t.Error("the user does not have just the rights of g05000")
	}
}
