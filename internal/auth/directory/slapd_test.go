//go:build interop

package directory

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/auth"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/testkit/testbroker"
	"github.com/keelmq/keelmq/internal/testkit/testcert"
	"github.com/keelmq/keelmq/internal/testkit/testldap"
)

// startSlapd starts a server on which ann is in support.
func startSlapd(t *testing.T) *testldap.Server {
	s := testldap.Start(t)
	s.AddUser("ann", "secret", "mail: ann@example.com")
	s.AddGroup("support", s.UserDN("ann"))
	return s
}

type rig struct {
	*Directory
	t   *testing.T
	mu  sync.Mutex
	log bytes.Buffer
}

func open(t *testing.T, s *testldap.Server, changes ...func(*Settings)) *rig {
	t.Helper()
	settings := Settings{
		Servers: []Server{Server(s.URL)}, CAFile: s.CAFile, BindDN: testldap.BindDN, BindPasswordFile: s.BindPasswordFile,
		Users: Search{Base: testldap.UserBase}, Groups: Search{Base: testldap.GroupBase}, Timeout: time.Minute, CacheTime: time.Hour,
	}
	for _, change := range changes {
		change(&settings)
	}
	if err := settings.Check(); err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t}
	r.Directory = New(settings, 8<<20, func(int) {}, slog.New(slog.NewTextHandler(r, &slog.HandlerOptions{Level: slog.LevelDebug})))
	r.Watch()
	t.Cleanup(func() {
		if r.Close(); strings.Contains(r.log.String(), "secret") || t.Failed() {
			t.Errorf("the log, which must have no password:\n%s", &r.log)
		}
	})
	return r
}

func uncached(s *Settings) { s.CacheTime = time.Nanosecond }

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *rig) eventually(what string, done func() bool) {
	r.t.Helper()
	for end := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			r.t.Fatalf("it never happened that %s", what)
		}
	}
}

func (r *rig) logs(text string) {
	r.t.Helper()
	r.eventually("the log had "+text, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return strings.Contains(r.log.String(), text)
	})
}

func (r *rig) try(name, password string) (model.Principal, error) {
	return r.Authenticate(r.t.Context(), auth.Login{User: name, Password: password})
}

// accepts checks a login's name and then its groups.
func (r *rig) accepts(name, password string, want ...string) model.Principal {
	r.t.Helper()
	who, err := r.try(name, password)
	if got := append([]string{who.Name}, who.Groups...); err != nil || !slices.Equal(got, want) || who.Source != model.LDAPSource {
		r.t.Fatalf("%q logged in as %q (%v), want %q", name, got, err, want)
	}
	return who
}

func (r *rig) refuses(name, password string) {
	r.t.Helper()
	if who, err := r.try(name, password); err == nil || err.Error() != (model.WrongLoginError{User: name}).Error() {
		r.t.Errorf("%.40q with %.40q logged in as %q: %v", name, password, who.Name, err)
	}
}

func (r *rig) isDown() {
	r.t.Helper()
	if who, err := r.try("ann", "secret"); !errors.Is(err, errDown) {
		r.t.Fatalf("ann logged in as %q: %v", who.Name, err)
	}
}

func (r *rig) recovers() {
	r.t.Helper()
	r.eventually("ann logged in", func() bool { _, err := r.try("ann", "secret"); return err == nil })
}

func TestOnlyTheRightNameAndPasswordLogIn(t *testing.T) {
	t.Parallel()
	s := startSlapd(t)
	const odd = `o'neil, (jr) *\é`
	s.AddUser(odd, "pässword ")
	s.AddGroup("odd", s.UserDN(odd))
	r := open(t, s)
	r.accepts("ann", "secret", "ann", "support")
	r.accepts(odd, "pässword ", odd, "odd")
	for _, c := range []credentials{
		{"ann", "wrong"}, {"ann", ""}, {"ann", "\x00"}, {"ann", "secret "}, {"bob", "secret"}, {"", "secret"}, {"a*", "secret"}, {"*", "secret"},
		{"ann)(uid=*", "secret"}, {`\61nn`, "secret"}, {"ann\x00", "secret"}, {"ann", strings.Repeat("x", 1<<20)}, {s.UserDN("ann"), "secret"},
	} {
		r.refuses(c.name, c.password)
	}
	// A failed bind leaves the connection anonymous, and a good one leaves it the user's. Neither may search.
	r.accepts("ANN", "secret", "ann", "support")
	r.accepts("  Ann ", "secret", "ann", "support")
}

func TestEitherFormOfASTOMPLoginCountsAndIsCached(t *testing.T) {
	t.Parallel()
	s := startSlapd(t)
	s.AddUser("bob", `a\cb`)
	r := open(t, s)
	for range 3 {
		if _, err := r.Authenticate(t.Context(), auth.Login{User: "bob", Password: "a:b", LiteralPassword: `a\cb`}); err != nil {
			t.Fatal(err)
		}
	}
	if status := r.Status(); status.Accepted != 1 || status.Cached != 2 {
		t.Errorf("got %+v", status)
	}
}

func TestAUserHasOneNameThatNobodyElseHas(t *testing.T) {
	t.Parallel()
	s := startSlapd(t)
	s.AddUser("robert", "secret", "uid: bob")
	r := open(t, s, uncached, func(s *Settings) { s.Users.Filter = "(|(uid=%user%)(mail=%user%))" })
	r.accepts("bob", "secret", "robert")
	r.accepts("Ann@Example.com", "secret", "ann", "support")

	byMail := open(t, s, uncached, func(s *Settings) { s.Users.Filter, s.NameAttribute = "(mail=%user%)", "UID" })
	if who, err := byMail.Recheck(t.Context(), byMail.accepts("ann@example.com", "secret", "ann", "support")); who.Name != "ann" {
		t.Errorf("a recheck gave %+v, %v", who, err)
	}

	s.Add("cn=other,"+testldap.UserBase, "objectClass: inetOrgPerson", "sn: other", "uid: ann", "mail: other@example.com", "userPassword: secret")
	r.refuses("ann", "secret")
	r.refuses("other@example.com", "secret")
	r.logs("match user-filter")

	nameless := open(t, s, func(s *Settings) { s.NameAttribute = "displayName" })
	nameless.refuses("robert", "secret")
	nameless.logs("check name-attribute")
}

func TestEachWayOfListingGroups(t *testing.T) {
	t.Parallel()
	s := startSlapd(t)
	ann, elsewhere := s.UserDN("ann"), "cn=admins,"+testldap.UserBase
	s.Set(ann, "employeeType", "clerk")
	s.Add(s.GroupDN("unix"), "objectClass: posixGroup", "gidNumber: 1", "memberUid: ann")
	s.Add(s.GroupDN("unique"), "objectClass: groupOfUniqueNames", "uniqueMember: "+ann)
	s.Add("cn=deep,"+s.GroupDN("unix"), "objectClass: groupOfNames", "member: "+ann)
	s.Add(elsewhere, "objectClass: groupOfNames", "member: "+ann)
	s.AddGroup("staff", s.GroupDN("support"))
	s.AddGroup("all", s.GroupDN("staff"))
	s.AddMember("support", s.GroupDN("all")) // a cycle
	s.AddGroup("others")
	for want, change := range map[string]func(*Settings){
		"deep support unique unix": func(*Settings) {},
		"support unique unix":      func(s *Settings) { s.Groups.OneLevel = true },
		"deep support":             func(s *Settings) { s.GroupAttribute = "memberOf" },
		"support":                  func(s *Settings) { s.GroupAttribute, s.Groups.OneLevel = "memberof", true },
		"all deep staff support":   func(s *Settings) { s.GroupAttribute, s.NestedFilter = "memberOf", "(member=%dn%)" },
		"all staff support": func(s *Settings) {
			s.Groups.Filter, s.Groups.OneLevel, s.NestedFilter = "(member=%dn%)", true, "(member=%dn%)"
		},
		"clerk guests": func(s *Settings) {
			s.Groups.Base, s.GroupAttribute, s.DefaultGroups = "", "employeeType", []string{"guests"}
		},
		"a b c": func(s *Settings) {
			s.GroupAttribute, s.GroupMap = "memberOf", []Mapping{
				{"SUPPORT", []string{"a", "b"}}, {"CN=Admins, OU=People, DC=example, DC=com", []string{"c"}}, {"admins", []string{"x"}}, {"others", []string{"y"}},
			}
		},
	} {
		open(t, s, change).accepts("ANN", "secret", strings.Fields("ann "+want)...)
	}
}

func TestActiveDirectorysFilterLeavesOutDisabledUsers(t *testing.T) {
	t.Parallel()
	s := testldap.Start(t)
	dn := `cn=Smith\, Ann,` + testldap.UserBase
	s.Add(dn, "objectClass: person", "objectClass: extensibleObject", "sn: Smith", "sAMAccountName: ASmith", "userAccountControl: 512", "userPassword: secret")
	s.AddGroup("MQ Support", dn)
	r := open(t, s, uncached, func(s *Settings) {
		s.Users.Filter, s.GroupAttribute = "(&(sAMAccountName=%user%)(!(userAccountControl:1.2.840.113556.1.4.803:=2)))", "memberOf"
	})
	who := r.accepts("asmith", "secret", "ASmith", "MQ Support")
	s.Set(dn, "userAccountControl", "514")
	r.refuses("asmith", "secret")
	if _, err := r.Recheck(t.Context(), who); err == nil {
		t.Error("the disabled user's connection stays")
	}
}

func TestMoreGroupsThanOnePageHolds(t *testing.T) {
	t.Parallel()
	s := startSlapd(t)
	want := []string{"ann"}
	for i := range pageEntries + 20 {
		want = append(want, fmt.Sprintf("g%04d", i))
		s.Add(s.GroupDN(want[i+1]), "objectClass: posixGroup", "gidNumber: 1", "memberUid: ann")
	}
	open(t, s, func(s *Settings) { s.NestedFilter = "(member=%dn%)" }).accepts("ann", "secret", append(want, "support")...)
}

func TestAPasswordGoesOnlyToATrustedServerOverTLS(t *testing.T) {
	t.Parallel()
	s, plain := startSlapd(t), testldap.StartWithoutTLS(t)
	plain.AddUser("ann", "secret")
	at := func(url string) func(*Settings) { return func(s *Settings) { s.Servers = []Server{Server(url)} } }
	open(t, s, at(s.PlainURL)).accepts("ann", "secret", "ann", "support")

	stranger := testcert.Authority(t).CertFile
	for _, url := range []string{s.URL, s.PlainURL} {
		r := open(t, s, at(url), func(s *Settings) { s.CAFile = stranger })
		r.isDown()
		r.logs("unknown authority")
	}
	misnamed := open(t, s, at(strings.Replace(s.URL, "127.0.0.1", "localhost", 1)))
	misnamed.isDown()
	misnamed.logs("wanted to match localhost")

	r := open(t, plain, at(plain.PlainURL))
	r.isDown()
	r.logs("StartTLS failed")
	r = open(t, plain, at(plain.PlainURL), func(s *Settings) { s.Cleartext = true })
	r.accepts("ann", "secret", "ann")
	r.logs("in the clear")
}

func TestTheCacheAnswersOnlyTheSamePasswordAndOnlyWhileFresh(t *testing.T) {
	t.Parallel()
	s := startSlapd(t)
	r := open(t, s)
	r.accepts("ann", "secret", "ann", "support")
	s.Set(s.UserDN("ann"), "userPassword", "new secret")
	r.accepts("ann", "new secret", "ann", "support")
	r.refuses("ann", "secret")

	brief := open(t, s, func(s *Settings) { s.CacheTime = 200 * time.Millisecond })
	brief.accepts("ann", "new secret", "ann", "support")
	s.Stop()
	var clients sync.WaitGroup
	for range 100 {
		clients.Go(func() {
			if _, err := r.try("ann", "new secret"); err != nil {
				t.Error(err)
			}
		})
	}
	clients.Wait()
	r.isDown()
	if status := r.Status(); status.Cached != 100 || status.Accepted != 2 || status.Refused != 1 || status.Unchecked != 1 || status.Up[Server(s.URL)] {
		t.Errorf("got %+v", status)
	}
	brief.eventually("the cached login ran out", func() bool { _, err := brief.try("ann", "new secret"); return errors.Is(err, errDown) })
}

func TestAGuesserIsSlowedEvenWhileOnlyTheCacheAnswers(t *testing.T) {
	t.Parallel()
	s := startSlapd(t)
	r := open(t, s)
	r.accepts("ann", "secret", "ann", "support")
	s.Stop()
	start := time.Now()
	for i := range failureBurst + 4 {
		if _, err := r.try("ann", fmt.Sprint(i)); err == nil {
			t.Fatal("a guess was accepted")
		}
	}
	r.accepts("ann", "secret", "ann", "support")
	if took := time.Since(start); took < 5*failureInterval {
		t.Errorf("it took only %v", took)
	}
}

func TestARecheckFollowsTheDirectoryAndOutlastsAShortOutage(t *testing.T) {
	t.Parallel()
	s := startSlapd(t)
	r := open(t, s, uncached)
	who := r.accepts("ann", "secret", "ann", "support")
	s.RemoveMember("support", s.UserDN("ann"))
	s.AddGroup("sales", s.UserDN("ann"))
	moved, err := r.Recheck(t.Context(), who)
	if err != nil || !slices.Equal(moved.Groups, []string{"sales"}) || !moved.Expires.After(who.Expires) {
		t.Fatalf("got %+v, %v", moved, err)
	}

	s.Stop()
	if kept, err := r.Recheck(t.Context(), moved); err != nil || !kept.Expires.Equal(moved.Expires) || !kept.RecheckAt.After(moved.RecheckAt) {
		t.Errorf("within the grace it gave %+v, %v", kept, err)
	}
	moved.Expires = time.Now()
	if _, err := r.Recheck(t.Context(), moved); !errors.Is(err, errDown) {
		t.Errorf("after the grace it gave %v", err)
	}

	s.Restart()
	r.recovers()
	s.Delete(s.UserDN("ann"))
	if _, err := r.Recheck(t.Context(), who); !strings.Contains(fmt.Sprint(err), "no longer has") {
		t.Errorf("a deleted user gave %v", err)
	}
}

func TestOnlyTheFirstLoginWaitsForAFrozenServer(t *testing.T) {
	t.Parallel()
	s := startSlapd(t)
	r := open(t, s, uncached, func(s *Settings) { s.Timeout = time.Second })
	r.recovers()
	s.Freeze()
	r.isDown()
	r.logs("no answer within 1s")
	start := time.Now()
	for range 500 {
		r.isDown()
	}
	if took := time.Since(start); took > 10*time.Second {
		t.Errorf("500 logins took %v", took)
	}
	s.Thaw()
	r.recovers()
	r.logs("answers again")
}

func TestAClientThatGivesUpHarmsNoOtherAndCloseEndsEveryWait(t *testing.T) {
	t.Parallel()
	s := startSlapd(t)
	r := open(t, s, uncached, func(s *Settings) { s.Timeout = time.Hour })
	s.Freeze()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := r.Authenticate(ctx, auth.Login{User: "ann", Password: "secret"}); !errors.Is(err, auth.ErrBusy) || !r.Status().Up[Server(s.URL)] {
		t.Errorf("got %v and %+v", err, r.Status())
	}
	r.Close()
	r.isDown()
}

func TestLoginsMoveToTheNextServerAndSurviveARestart(t *testing.T) {
	t.Parallel()
	s := startSlapd(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	first := testbroker.NewRelay(listener, Server(s.URL).address())
	defer first.Close()
	r := open(t, s, uncached, func(s *Settings) { s.Servers = slices.Insert(s.Servers, 0, Server("ldaps://"+first.Addr())) })
	r.accepts("ann", "secret", "ann", "support")
	first.Cut()
	r.accepts("ann", "secret", "ann", "support")
	s.Restart() // the idle connection is now dead
	r.recovers()
	first.Mend()
	r.eventually("both were up", func() bool { return r.servers[0].up() && r.servers[1].up() })
}

func TestAClosedIdleConnectionFailsNoLogin(t *testing.T) {
	t.Parallel()
	s := startSlapd(t)
	r := open(t, s, uncached)
	r.eventually("a connection was idle", func() bool {
		r.accepts("ann", "secret", "ann", "support")
		c := r.servers[0].takeIdle()
		if c != nil {
			c.hangUp()
			r.servers[0].keep(c)
		}
		return c != nil
	})
	r.accepts("ann", "secret", "ann", "support")
}

func TestAMistakeInTheSettingsIsLoggedBeforeAnyLoginAndFilesAreReadAgain(t *testing.T) {
	t.Parallel()
	s := startSlapd(t)
	open(t, s, func(s *Settings) { s.Groups.Base = "ou=grops," + testldap.Suffix }).logs("cannot read the group-base ou=grops")
	save := func(text string) {
		if err := os.WriteFile(s.BindPasswordFile, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	save("\n")
	r := open(t, s)
	r.logs("is empty")
	save("old secret")
	r.logs("the server refused bind-dn")
	r.isDown()
	save("\ufeff" + testldap.BindPassword + "\r\n")
	r.recovers()
}
