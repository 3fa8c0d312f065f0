package document_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/config/document"
)

// parse reads JSON in which ' stands for ".
func parse(t *testing.T, text string) document.Document {
	t.Helper()
	doc, err := document.FromJSON([]byte(strings.ReplaceAll(text, "'", `"`)))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return doc
}

func TestAnEditUndoesNoOtherChange(t *testing.T) {
	users := func(list string) string { return "{'users':[" + list + "]}" }
	policy := func(keys string) string { return "{'policies':[{'queue':'q'" + keys + "}]}" }
	const ann, bob, eve = "{'name':'ann'}", "{'name':'bob'}", "{'name':'eve'}"
	for name, c := range map[string]struct {
		before, after string
		// since is the versions after before. The last is in force.
		since   []string
		want    string
		skipped bool
	}{
		"a file that is up to date":                     {users(ann + "," + eve), users(ann + "," + bob), nil, users(ann + "," + bob), false},
		"a removed user stays away":                     {users(ann + "," + eve), users(ann + "," + eve + "," + bob), []string{users(ann)}, users(ann + "," + bob), false},
		"an added user stays":                           {users(ann + "," + eve), users(ann), []string{users(ann + "," + eve + "," + bob)}, users(ann + "," + bob), false},
		"an edit of a removed user":                     {users(eve), users("{'name':'eve','groups':['a']}"), []string{"{}"}, "{}", true},
		"a late file adds a user who has come and gone": {"{}", users(eve), []string{users(eve), "{}"}, "{}", true},
		"a late file removes a user who is back":        {users(eve), "{}", []string{"{}", users(eve)}, users(eve), true},
		"the same edit from a second node":              {"{}", users(eve), []string{users(eve)}, users(eve), false},
		"a new password stays when the groups are edited": {
			users("{'name':'ann','password-hash':'old','groups':['a']}"), users("{'name':'ann','password-hash':'old','groups':['a','b']}"),
			[]string{users("{'name':'ann','password-hash':'new','groups':['a']}")}, users("{'name':'ann','password-hash':'new','groups':['a','b']}"), false,
		},
		"a removed right stays away when another is added": {
			"{'groups':[{'name':'g','read':['a','b']}]}", "{'groups':[{'name':'g','read':['a','b','c']}]}",
			[]string{"{'groups':[{'name':'g','read':['b']}]}"}, "{'groups':[{'name':'g','read':['b','c']}]}", false,
		},
		"a late file adds a right that has come and gone": {
			"{'groups':[{'name':'g'}]}", "{'groups':[{'name':'g','read':['a']}]}",
			[]string{"{'groups':[{'name':'g','read':['a']}]}", "{'groups':[{'name':'g'}]}"}, "{'groups':[{'name':'g'}]}", true,
		},
		"a new value beats an applied one": {policy(",'max-bytes':'1'"), policy(",'max-bytes':'3'"), []string{policy(",'max-bytes':'2'")}, policy(",'max-bytes':'3'"), false},
		"a late value does not":            {policy(",'max-bytes':'1'"), policy(",'max-bytes':'2'"), []string{policy(",'max-bytes':'2'"), policy(",'max-bytes':'3'")}, policy(",'max-bytes':'3'"), true},
		"keys within a section": {
			policy(",'redelivery':{'max':'1','delay':'1s'}"), policy(",'redelivery':{'delay':'1s'}"),
			[]string{policy(",'redelivery':{'max':'1','delay':'2s'}")}, policy(",'redelivery':{'delay':'2s'}"), false,
		},
		"an empty list is not an absent one": {"{}", "{'virtual-topics':[]}", nil, "{'virtual-topics':[]}", false},
		"a list of entries that both changed": {
			"{'virtual-topics':[{'topic':'a'},{'topic':'b'}]}", "{'virtual-topics':[{'topic':'a'},{'topic':'b'},{'topic':'c'}]}",
			[]string{"{'virtual-topics':[{'topic':'a'}]}"}, "{'virtual-topics':[{'topic':'a'}]}", true,
		},
		"a removed list of entries": {
			"{'virtual-topics':[{'topic':'a'}]}", "{'virtual-topics':[{'topic':'a'},{'topic':'c'}]}", []string{"{}"}, "{}", true,
		},
		"destinations": {"{'destinations':['a','b']}", "{}", []string{"{'destinations':['a','b','c']}"}, "{'destinations':['c']}", false},
	} {
		t.Run(name, func(t *testing.T) {
			versions := append([]string{c.before}, c.since...)
			past := func(yield func(document.Document, error) bool) {
				for _, text := range versions {
					yield(parse(t, text), nil)
				}
			}
			edit := document.Edit{Before: parse(t, c.before), After: parse(t, c.after)}
			got, skipped, err := edit.ApplyTo(parse(t, versions[len(versions)-1]), past)
			if err != nil || got.Digest() != parse(t, c.want).Digest() || (skipped != nil) != c.skipped {
				t.Errorf("got %s, skipped %q, %v; want %s", got.JSON(), skipped, err, c.want)
			}
		})
	}
}

func TestAnEditOlderThanTheHistoryRemovesAndAddsNothing(t *testing.T) {
	before := parse(t, "{'users':[{'name':'ann','password-hash':'1','groups':['a','b']},{'name':'sue','password-hash':'1'},{'name':'eve'}]}")
	current := parse(t, "{'users':[{'name':'ann','password-hash':'1','groups':['a','b']},{'name':'sue','password-hash':'3'},{'name':'eve'}]}")
	after := parse(t, "{'users':[{'name':'ann','password-hash':'2','groups':['a','c']},{'name':'sue','password-hash':'2'},{'name':'joe'}]}")
	want := parse(t, "{'users':[{'name':'ann','password-hash':'2','groups':['a']},{'name':'sue','password-hash':'3'}]}")
	past := func(yield func(document.Document, error) bool) { yield(current, nil) }
	got, skipped, err := document.Edit{Before: before, After: after, Gap: true}.ApplyTo(current, past)
	if err != nil || got.Digest() != want.Digest() || !slices.Equal(skipped, []string{"user ann", "user sue", "user joe"}) {
		t.Errorf("got %s, skipped %q, %v", got.JSON(), skipped, err)
	}
}

func TestAWithheldHashComesBackOnlyFromItself(t *testing.T) {
	doc := parse(t, "{'users':[{'name':'ann','password-hash':'SECRET1','previous-password-hash':'SECRET2'}]}")
	withheld := doc.WithholdHashes()
	if strings.Contains(string(withheld.JSON()), "SECRET") || withheld.WithholdHashes().Digest() != withheld.Digest() {
		t.Errorf("got %s", withheld.JSON())
	}
	older := parse(t, "{'users':[{'name':'ann','password-hash':'SECRET0'}]}")
	if withheld.RestoreHashes(older).Digest() != withheld.Digest() || withheld.RestoreHashes(withheld, doc).Digest() != doc.Digest() {
		t.Errorf("got %s and %s", withheld.RestoreHashes(older).JSON(), withheld.RestoreHashes(doc).JSON())
	}
}

func TestTheDifferenceNamesEachKeyAndShowsNoHash(t *testing.T) {
	before := parse(t, `{'users':[{'name':'ann','password-hash':'SECRET1','groups':['a','b']},{'name':'eve'}],
		'policies':[{'queue':'q.>','max-bytes':1,'exclusive':true}]}`)
	after := parse(t, `{'users':[{'name':'b\u001bob','password-hash':'SECRET3'},{'name':'ann','password-hash':'SECRET2','previous-password-hash':'SECRET1','groups':['b','c']}],
		'policies':[{'queue':'q.>','max-bytes':2,'dead-letter':{'prefix':'DLQ.'}},{'queue':'q.>'}]}`)
	var got []string
	for _, c := range document.Diff(before, after) {
		got = append(got, string(c.Kind)+" "+c.Label+": "+strings.Join(c.Details(), "; "))
	}
	want := []string{
		"removed user eve: ",
		`added user "b\x1bob": password-hash: set`,
		"changed user ann: groups: -a +c; password-hash: changed; previous-password-hash: set",
		"changed policy for queue q.>: dead-letter.prefix: DLQ.; exclusive: no longer set; max-bytes: 1 -> 2",
		"added policy for queue q.> (2): ",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
	if shown := after.WithoutSecrets(); strings.Contains(string(shown.JSON())+string(shown.YAML()), "SECRET") {
		t.Errorf("it shows %s", shown.JSON())
	}
}

func TestAPackedDocumentComesBackOrIsRefused(t *testing.T) {
	doc := parse(t, `{'users':[{'name':'tab\there'},{'name':'line\nbreak'}],'destinations':['a']}`)
	packed := doc.Pack()
	if got, err := document.Unpack(packed, doc.Digest()); err != nil || !slices.Equal(got.Entries(), doc.Entries()) {
		t.Errorf("got %q, %v", got.Entries(), err)
	}
	if _, err := document.Unpack(packed[:len(packed)/2], doc.Digest()); err == nil {
		t.Error("half a document was taken")
	}
}

func TestJSONOfAnotherShapeIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		`[]`: "object", `null`: "object", `{"memory":"1g"}`: "not a live setting", `{"users":{}}`: "array",
		`{"ldap":` + strings.Repeat("[", 50) + strings.Repeat("]", 50) + `}`: "nested",
	} {
		if _, err := document.FromJSON([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
