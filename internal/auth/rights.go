package auth

import "github.com/keelmq/keelmq/internal/model"

// rights is a group's patterns for each action. A check costs no more with ten thousand patterns than with one.
type rights [model.Admin + 1]model.NameTree[struct{}]

func newRights(g Group) *rights {
	r := new(rights)
	for action, granted := range map[model.Action][]model.Destination{model.Read: g.Read, model.Write: g.Write, model.Admin: g.Admin} {
		for _, d := range granted {
			r[action].Add(d, struct{}{})
		}
	}
	return r
}
