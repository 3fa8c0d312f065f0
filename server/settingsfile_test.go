package server

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/crypto/bcrypt"

	"github.com/keelmq/keelmq/internal/broker/versions"
	"github.com/keelmq/keelmq/internal/config"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/settings"
	"github.com/keelmq/keelmq/internal/storage/backup"
)

// managed has the users of accounts, of whom root may change the settings.
func managed(t *testing.T) string {
	return regexp.MustCompile(`admin: \*all`).ReplaceAllLiteralString(accounts(t, bcrypt.MinCost), "admin: *all, broker: [settings]")
}

func without(user, file string) string {
	return regexp.MustCompile(`  - {name: `+user+`, password.*\n`).ReplaceAllString(file, "")
}

// applyAs does what "keelmq config apply" does.
func applyAs(t *testing.T, s *Server, who model.Principal, text string) error {
	file, err := config.Default().Load(configure(t, text).ConfigFile)
	must(t, err)
	_, err = s.keeper.Apply(soon(t), settings.Change{Document: file.Document, By: &who})
	return err
}

func wantUsers(t *testing.T, s *Server, want ...config.Name) {
	t.Helper()
	var got []config.Name
	for _, u := range s.keeper.Current().Users {
		got = append(got, u.Name)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the users are %q, want %q", got, want)
	}
}

func TestAForgottenOrWrongFileRemovesNothing(t *testing.T) {
	t.Parallel()
	file := managed(t)
	cfg := configure(t, file)
	must(t, mustStart(t, cfg).Close())
	for _, other := range []string{"", configure(t, "memory: 200MiB").ConfigFile, configure(t, "destinations: a").ConfigFile} {
		wrong := cfg
		wrong.ConfigFile = other
		s := mustStart(t, wrong)
		wantUsers(t, s, "root", "ann", "sue", "eve")
		_, err := dial(t, s).logIn("nobody", "", "")
		wantDenied(t, "a login without a user", err)
		must(t, s.Close())
	}

	// An edit that was made meanwhile still counts.
	must(t, os.WriteFile(cfg.ConfigFile, []byte(without("eve", file)), 0o600))
	s := mustStart(t, cfg)
	wantUsers(t, s, "root", "ann", "sue")
	wantError(t, editAndReload(t, s, "destinations: a"), "users: []")
	must(t, editAndReload(t, s, "users: []"))
	wantUsers(t, s)
}

func TestAStaleFileThatComesLateBringsNobodyBack(t *testing.T) {
	t.Parallel()
	file := managed(t)
	cfg := configure(t, file)
	s := mustStart(t, cfg)
	must(t, applyAs(t, s, model.LocalUser("root"), without("eve", file)))
	must(t, s.Close())
	must(t, os.Remove(cfg.DataDir+"/SETTINGS"))
	must(t, os.WriteFile(cfg.ConfigFile, nil, 0o600))
	s = mustStart(t, cfg)
	wantError(t, editAndReload(t, s, file), "user eve")
	if wantUsers(t, s, "root", "ann", "sue"); !s.keeper.Status().FileRefused {
		t.Error("the metric does not show that an edit was left out")
	}
}

func TestAFileOlderThanTheHistoryStillRemovesAUser(t *testing.T) {
	t.Parallel()
	file := managed(t)
	s := mustStart(t, configure(t, file))
	for i := range versions.MaxVersions {
		must(t, applyAs(t, s, model.LocalUser("root"), file+fmt.Sprint("destinations: q", i)))
	}
	must(t, editAndReload(t, s, without("eve", file)))
	wantUsers(t, s, "root", "ann", "sue")
}

func TestARestoreKeepsWhatWasAppliedAndTakesLaterEdits(t *testing.T) {
	t.Parallel()
	file := managed(t)
	s := mustStart(t, configure(t, file))
	must(t, applyAs(t, s, model.LocalUser("root"), without("sue", file)+"policies: [{queue: a, max-messages: 7}]"))
	for withHashes, powers := range map[bool][]model.Power{true: {model.SettingsPower}, false: nil} {
		var stream bytes.Buffer
		must(t, s.node.Backup(soon(t), &stream, powers))
		cfg := configure(t, without("eve", file))
		_, err := backup.Restore(soon(t), &stream, vfs.Default, cfg.DataDir, nil)
		must(t, err)
		restored := mustStart(t, cfg)
		wantUsers(t, restored, "root", "ann")
		dial(t, restored).as("ann", "ann", "secret")
		if policies := restored.keeper.Current().Policies; len(policies) != 1 {
			t.Errorf("the policies are %+v", policies)
		}
		for version := range uint64(2) {
			v, err := restored.keeper.Read(soon(t), version+1)
			if must(t, err); bytes.Contains(v.Document.JSON(), []byte(s.keeper.Current().Users[0].PasswordHash)) != withHashes {
				t.Errorf("a backup with hashes %v has %s", withHashes, v.Document.JSON())
			}
		}
		if _, err := os.Stat(cfg.DataDir + "/SETTINGS.restored"); err == nil {
			t.Error("the next start would merge again")
		}
	}
}
