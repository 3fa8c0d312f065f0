package auth

import (
	"context"
	"testing"
	"testing/synctest"

	"golang.org/x/crypto/bcrypt"

	"github.com/keelmq/keelmq/internal/model"
)

func quickHash(t *testing.T, password string) string {
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	if err != nil {
		t.Fatal(err)
	}
	return string(hash)
}

func TestARotationEndsOnlyTheLoginsOfThePasswordThatGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		oldHash, newHash := quickHash(t, "old"), quickHash(t, "new")
		logIn := func(a *Accounts, password string) (model.Principal, error) {
			return a.Authenticate(t.Context(), Login{User: "ann", Password: password})
		}
		before := New([]User{{Name: "ann", PasswordHash: oldHash}}, nil)
		withOld, err := logIn(before, "old")
		during := New([]User{{Name: "ann", PasswordHash: newHash, PreviousPasswordHash: oldHash}}, nil)
		during.Inherit(before)
		withNew, newErr := logIn(during, "new")
		if err != nil || newErr != nil || during.Admits(&withOld) != nil || during.Admits(&withNew) != nil {
			t.Fatalf("during the rotation: %v, %v, %v", err, newErr, during.Admits(&withOld))
		}
		after := New([]User{{Name: "ann", PasswordHash: newHash}}, nil)
		after.Inherit(during)
		if _, err := logIn(after, "old"); err == nil || after.Admits(&withOld) == nil || after.Admits(&withNew) != nil {
			t.Errorf("after the rotation: %v, %v, %v", err, after.Admits(&withOld), after.Admits(&withNew))
		}
		if New(nil, nil).Admits(&withNew) == nil || after.Admits(&model.Principal{}) == nil {
			t.Error("a removed user, or one who never logged in, is admitted")
		}
	})
}

func TestNewAccountsHashNoPasswordThatTheOldOnesKnew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		users, login := []User{{Name: "ann", PasswordHash: quickHash(t, "secret")}}, Login{User: "ann", Password: "secret"}
		old, next := New(users, nil), New(users, nil)
		if _, err := old.Authenticate(t.Context(), login); err != nil {
			t.Fatal(err)
		}
		next.Inherit(old)
		for range cap(next.hashers) {
			next.hashers <- struct{}{}
		}
		ctx, cancel := context.WithTimeout(t.Context(), refusalDelay)
		defer cancel()
		if _, err := next.Authenticate(ctx, login); err != nil {
			t.Errorf("while every hasher is busy: %v", err)
		}
	})
}

func TestRightsBelongToTheLogin(t *testing.T) {
	queue := func(name string) []model.Destination { return []model.Destination{{Kind: model.Queue, Name: name}} }
	a := New([]User{{Name: "ann", Groups: []string{"watchers"}}}, []Group{
		{Name: "watchers", Monitor: queue(">"), Powers: []model.Power{model.AuditPower}},
		{Name: "support", Browse: queue(">")},
		{Name: "apps", Read: queue(">"), Write: queue(">"), Admin: queue(">")},
		{Name: "owners", Powers: []model.Power{model.SettingsPower}},
		{Name: "by id", Write: queue("jobs.%client-id%")},
		{Name: "by user and id", Write: queue("%user%.%client-id%")},
	})
	outsider := func(name string, groups ...string) model.Principal {
		return model.Principal{Name: name, Source: model.OIDCSource, Groups: groups}
	}
	for _, c := range []struct {
		who         model.Principal
		queue, want string
	}{
		{model.LocalUser("ann"), "q", "monitor audit "},
		{model.Principal{Name: "ann", Groups: []string{"apps"}}, "q", "monitor audit "},
		{model.LocalUser("bob"), "q", ""},
		{outsider("bob", "support", "unknown"), "q", "monitor browse "},
		{outsider("bob", "apps"), "q", "monitor browse read write admin "},
		{outsider("bob", "owners"), "q", "settings "},
		{outsider("ann", "apps", "owners"), "q", ""},
		{outsider(Anonymous, "apps"), "q", ""},
		{outsider("bob", "by id"), "jobs.lamp", ""},
		{outsider("bob", "by user and id"), "bob.lamp", "write "},
	} {
		got := ""
		for _, key := range model.ActionsWhere(func(action model.Action) bool { return a.Allows(&c.who, "lamp", action, queue(c.queue)[0]) }).Keys() {
			got += key + " "
		}
		for _, p := range model.Powers {
			if a.HasPower(&c.who, p) {
				got += p.String() + " "
			}
		}
		if got != c.want {
			t.Errorf("%+v has %q on %s, want %q", c.who, got, c.queue, c.want)
		}
	}
}
