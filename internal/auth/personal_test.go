package auth

import (
	"testing"

	"github.com/keelmq/keelmq/internal/model"
)

func TestRightThatNamesTheClientCoversOnlyItsOwnTopics(t *testing.T) {
	topic := func(name string) model.Destination { return model.Destination{Kind: model.Topic, Name: name} }
	var users []User
	for _, name := range []string{"ann", "a.b", "a/b", "*"} {
		users = append(users, User{Name: name, Groups: []string{"devices"}})
	}
	users = append(users, User{Name: "fleet", Groups: []string{"devices"}, ClientIDs: "s-*"}, User{Name: "one", Groups: []string{"devices"}, ClientIDs: "s"})
	a := New(users, []Group{{Name: "devices", Read: []model.Destination{topic("d.%client-id%.>"), topic("u.%user%.*"), topic("b.%user%.%client-id%")}}})
	for _, c := range []struct {
		user, id, name string
		want           bool
	}{
		{"ann", "x", "d.x", true}, {"ann", "x", "d.x.y.z", true}, {"ann", "x", "d.x.>", true}, {"ann", "x", "d.x.*.z", true},
		{"ann", "x", "d.y.x", false}, {"ann", "x", "d.xx", false}, {"ann", "x", "d.*.y", false}, {"ann", "x", "d.>", false}, {"ann", "x", "d", false},
		{"ann", "x", "d.%client-id%.y", false}, {"ann", "", "d..y", false},
		{"ann", "*", "d.*.y", false}, {"ann", ">", "d.>", false}, {"ann", "+", "d.*", false}, {"ann", "#", "d.#", false}, {"ann", "x,y", "d.x,y", false},
		{"ann", "x.y", "d.x.y", false}, {"ann", "x.y", "d.x/y.z", true}, {"ann", "x/y", "d.x/y.z", false}, {"ann", "x/y", "d.x.y", false},
		{"ann", "", "u.ann.x", true}, {"ann", "bob", "u.bob.x", false}, {"ann", "", "u.ann.x.y", false}, {"ann", "", "u.ann.>", false},
		{"a.b", "", "u.a/b.x", true}, {"a.b", "", "u.a.b", false}, {"a/b", "", "u.a/b.x", false}, {"*", "", "u.*.x", false},
		{"ann", "x", "b.ann.x", true}, {"ann", "x", "b.x.ann", false},
		{"fleet", "s-1", "d.s-1", true}, {"fleet", "t-1", "d.t-1", false}, {"one", "s", "d.s", true}, {"one", "s1", "d.s1", false},
	} {
		if got := a.Allows(&model.Principal{Name: c.user}, c.id, model.Read, topic(c.name)); got != c.want {
			t.Errorf("user %q with the id %q may read %s: %t", c.user, c.id, c.name, got)
		}
	}
	if a.Allows(&model.Principal{Name: "ann"}, "x", model.Write, topic("d.x")) || a.Allows(&model.Principal{Name: "ann"}, "x", model.Read, model.Destination{Kind: model.Queue, Name: "d.x"}) {
		t.Error("the right covers another action or kind")
	}
	if n := testing.AllocsPerRun(10, func() { a.Allows(&model.Principal{Name: "ann"}, "x", model.Read, topic("d.x.y")) }); n > 0 {
		t.Errorf("a check makes %v allocations", n)
	}
}
