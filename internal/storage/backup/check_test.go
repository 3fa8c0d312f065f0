package backup_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/backup"
	"github.com/keelmq/keelmq/internal/storage/journal"
	"github.com/keelmq/keelmq/internal/storage/store"
)

func check(t *testing.T, dir string) *backup.Findings {
	t.Helper()
	f, err := backup.Check(t.Context(), dir, "", nil)
	must(t, err)
	return f
}

// salvage also holds Check to leaving the original alone, and to making a directory without damage.
func salvage(t *testing.T, dir string) (*backup.Findings, *broker) {
	t.Helper()
	before, to := fingerprint(t, dir), filepath.Join(t.TempDir(), "salvaged")
	f, err := backup.Check(t.Context(), dir, to, nil)
	must(t, err)
	if fingerprint(t, dir) != before {
		t.Error("the check changed the directory")
	}
	intact, _ := f.Totals()
	again := check(t, to)
	if copied, lost := again.Totals(); len(again.Damage) > 0 || copied != intact || lost != 0 {
		t.Errorf("%+v was salvaged as %+v", f, again)
	}
	return f, start(t, to)
}

func files(t *testing.T, dir, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("%s has no %s: %v", dir, pattern, err)
	}
	return paths
}

// spoil changes a byte of the file that holds text.
func spoil(t *testing.T, dir, pattern, text string) {
	t.Helper()
	for _, path := range files(t, dir, pattern) {
		content, err := os.ReadFile(path)
		must(t, err)
		if at := bytes.Index(content, []byte(text)); at >= 0 {
			content[at+len(text)-1] ^= 0x40
			must(t, os.WriteFile(path, content, 0o600))
			return
		}
	}
	t.Fatalf("no %s holds %q", pattern, text)
}

// settled returns a directory whose messages are in the store alone, as after the journal has been cut.
func settled(t *testing.T) (dir string, queues map[string][]string) {
	b := start(t, t.TempDir())
	shared := b.fill("one,two", 20_000, 100, 1500)
	queues = map[string][]string{"small": b.fill("small", 0, 3000, 50), "large": b.fill("large", 10_000, 300, 1500), "one": shared, "two": shared}
	r := restored(t, b.backUp())
	r.stop()
	cutJournal(t, r.dir)
	return r.dir, queues
}

func cutJournal(t *testing.T, dir string) {
	r, err := store.OpenReader(vfs.Default, filepath.Join(dir, "store"))
	must(t, err)
	defer r.Close()
	applied, _ := r.Applied()
	j, err := journal.Open(journal.Config{FS: vfs.Default, Dir: filepath.Join(dir, "journal")})
	must(t, err)
	must(t, j.Restart(j.State(), applied.Index, applied.Term))
	must(t, j.Close())
}

// crashed returns a directory as a kill leaves it: the store is that of before, and the rest is in the journal.
func crashed(t *testing.T, before string, work func(*broker)) string {
	b := start(t, copyOf(t, before))
	work(b)
	dir := copyOf(t, before)
	must(t, os.RemoveAll(filepath.Join(dir, "journal")))
	must(t, os.CopyFS(filepath.Join(dir, "journal"), os.DirFS(filepath.Join(b.dir, "journal"))))
	b.stop()
	return dir
}

// wantOnlyLosses requires that the salvaged queues are the original ones with holes, as many as were reported.
func wantOnlyLosses(t *testing.T, f *backup.Findings, b *broker, queues map[string][]string) (missing int) {
	t.Helper()
	intact, lost := f.Totals()
	for queue, sent := range queues {
		got, rest := b.takeAll(queue), sent
		for _, h := range f.Holdings {
			if name := strings.TrimPrefix(h.Name, "queue://"); strings.HasPrefix(name, "salvaged.") && strings.HasSuffix(name, "."+queue) {
				got = append(got, b.takeAll(name)...)
			}
		}
		for _, text := range got {
			at := slices.Index(rest, text)
			if at < 0 {
				t.Fatalf("%s has %.20q, which is altered, doubled or out of order", queue, text)
			}
			rest = rest[at+1:]
		}
		intact, missing = intact-int64(len(got)), missing+len(sent)-len(got)
	}
	if intact != 0 || int64(missing) < lost || int64(missing) > lost && !f.Uncounted || missing > 0 && len(f.Damage) == 0 {
		t.Errorf("%d messages are missing, and the findings are %+v", missing, f)
	}
	return missing
}

func TestCheck(t *testing.T) {
	t.Parallel()
	original, queues := settled(t)
	run := func(name string, test func(t *testing.T, dir string)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, copyOf(t, original))
		})
	}

	run("CountsTheStoreAndTheJournalTogether", func(t *testing.T, dir string) {
		var fresh []string
		f, b := salvage(t, crashed(t, dir, func(b *broker) {
			b.takeAll("one")
			fresh = b.fill("fresh", 0, 20, 600<<10)
		}))
		want := []store.Holding{{Name: "queue://fresh", Intact: 20}, {Name: "queue://large", Intact: 300}, {Name: "queue://small", Intact: 3000}, {Name: "queue://two", Intact: 100}}
		if !slices.Equal(f.Holdings, want) || len(f.Damage) > 0 || f.Uncounted {
			t.Errorf("the findings are %+v", f)
		}
		b.want("fresh", fresh)
		b.want("two", queues["two"])
	})

	for name, damage := range map[string][2]string{
		"Keys":          {"store/*.sst", body(1500, 5)},
		"Bodies":        {"store/*.blob", body(10_150, 5)},
		"SharedContent": {"store/*.blob", body(20_050, 5)},
	} {
		run("LosesOnlyADamagedBlockOf"+name, func(t *testing.T, dir string) {
			spoil(t, dir, damage[0], damage[1])
			f, b := salvage(t, dir)
			if missing := wantOnlyLosses(t, f, b, queues); missing == 0 || missing > 400 || f.Uncounted || !strings.Contains(f.Damage[0], filepath.Ext(damage[0])) {
				t.Errorf("%d are missing: %+v", missing, f)
			}
		})
	}

	run("BackupOfADamagedStoreFails", func(t *testing.T, dir string) {
		spoil(t, dir, "store/*.blob", body(10_150, 5))
		var stream bytes.Buffer
		wantError(t, backup.Write(t.Context(), &stream, vfs.Default, filepath.Join(dir, "store"), backup.Manifest{}), "damaged")
		_, err := backup.Verify(t.Context(), &stream, nil)
		wantError(t, err, "keelmq check")
	})

	run("ResponseWithAFailedBackupIsBrokenOff", func(t *testing.T, dir string) {
		b := start(t, dir)
		spoil(t, dir, "store/*.blob", body(10_150, 5))
		response := requestBackup(t, b.HTTPAddr())
		defer response.Body.Close()
		stream, err := io.ReadAll(response.Body)
		if err == nil {
			t.Error("the response ended as that of a whole backup does")
		}
		_, err = backup.Verify(t.Context(), bytes.NewReader(stream), nil)
		wantError(t, err, "keelmq check")
	})

	run("ReadsOnPastDamageInTheJournal", func(t *testing.T, dir string) {
		all := map[string][]string{"small": queues["small"], "large": queues["large"], "one": queues["one"], "two": queues["two"]}
		dir = crashed(t, dir, func(b *broker) {
			for i := range 10 {
				all["fresh"] = append(all["fresh"], b.fill("fresh", 50_000+i, 1, 100)...)
			}
		})
		spoil(t, dir, "journal/*.seg", body(50_004, 5))
		f, b := salvage(t, dir)
		if missing := wantOnlyLosses(t, f, b, all); missing != 1 || !strings.Contains(strings.Join(f.Damage, "\n"), "neither the store nor the journal") {
			t.Errorf("%d are missing: %+v", missing, f)
		}
	})

	run("NamesDamageToTheLastBatchAndSalvagesTheRest", func(t *testing.T, dir string) {
		all := map[string][]string{"small": queues["small"], "large": queues["large"], "one": queues["one"], "two": queues["two"]}
		dir = crashed(t, dir, func(b *broker) {
			all["fresh"] = append(b.fill("fresh", 50_000, 3, 100), b.fill("fresh", 50_003, 1, 100)...)
		})
		spoil(t, dir, "journal/*.seg", body(50_003, 5))
		wantError(t, refusal(t, copyOf(t, dir)), ".seg is damaged")
		f, b := salvage(t, dir)
		if missing := wantOnlyLosses(t, f, b, all); missing != 1 || f.Torn || !strings.Contains(strings.Join(f.Damage, "\n"), ".seg is damaged") {
			t.Errorf("%d are missing: %+v", missing, f)
		}
	})

	run("KeepsMessagesWhoseQueueIsForgotten", func(t *testing.T, dir string) {
		var fresh []string
		dir = crashed(t, dir, func(b *broker) { fresh = append(b.fill("fresh", 50_000, 1, 9), b.fill("fresh", 50_001, 5, 9)...) })
		spoil(t, dir, "journal/*.seg", "fresh")
		f, b := salvage(t, dir)
		i := slices.IndexFunc(f.Holdings, func(h store.Holding) bool { return strings.HasPrefix(h.Name, "queue://salvaged.") })
		if i < 0 {
			t.Fatalf("the findings are %+v", f)
		}
		if got := b.takeAll(strings.TrimPrefix(f.Holdings[i].Name, model.Queue.Prefix())); len(got) < 5 || !slices.Equal(got, fresh[6-len(got):]) {
			t.Errorf("%s has %q", f.Holdings[i].Name, got)
		}
	})

	for _, name := range []string{"FORMAT", "IDENTITY", "journal"} {
		run("SalvagesAllWithout"+name, func(t *testing.T, dir string) {
			must(t, os.RemoveAll(filepath.Join(dir, name)))
			f, b := salvage(t, dir)
			if missing := wantOnlyLosses(t, f, b, queues); missing > 0 || !strings.Contains(strings.Join(f.Damage, ""), name) {
				t.Errorf("%d are missing: %+v", missing, f)
			}
		})
	}

	run("RefusesToSalvageIntoTheOriginal", func(t *testing.T, dir string) {
		link := filepath.Join(t.TempDir(), "link")
		must(t, os.Symlink(filepath.Join(dir, "store"), link))
		for _, to := range []string{dir, filepath.Join(dir, "a", "b"), filepath.Join(link, "new")} {
			_, err := backup.Check(t.Context(), dir, to, nil)
			wantError(t, err, "inside the directory")
		}
		_, err := backup.Check(t.Context(), filepath.Join(dir, "store"), "", nil)
		wantError(t, err, "not a KeelMQ data directory")
	})

	for seed := range uint64(6) {
		run(fmt.Sprint("NeverMisreportsRandomDamage/", seed), func(t *testing.T, dir string) {
			random := rand.New(rand.NewPCG(seed, 0))
			paths := slices.Concat(files(t, dir, "store/*.sst"), files(t, dir, "store/*.blob"), files(t, dir, "store/MANIFEST*"), files(t, dir, "journal/*.seg"))
			path := paths[random.IntN(len(paths))]
			content, err := os.ReadFile(path)
			must(t, err)
			switch at := random.IntN(len(content)); random.IntN(6) {
			case 0:
				must(t, os.Remove(path))
			case 1:
				must(t, os.Truncate(path, int64(at)))
			default:
				_, _ = io.ReadFull(rand.NewChaCha8([32]byte{byte(seed)}), content[at:min(at+100, len(content))])
				must(t, os.WriteFile(path, content, 0o600))
			}
			f, b := salvage(t, dir)
			t.Logf("%s: %d missing, %q", filepath.Base(path), wantOnlyLosses(t, f, b, queues), f.Damage)
		})
	}
}

func TestJournalMakesUpForTheStore(t *testing.T) {
	t.Parallel()
	b := start(t, t.TempDir())
	sent := b.fill("q", 0, 100, 1000)
	b.fill("consumed", 1000, 10, 10)
	b.takeAll("consumed")
	b.stop()
	spoil(t, b.dir, "store/*.blob", body(50, 5))
	f, salvaged := salvage(t, b.dir)
	if _, lost := f.Totals(); len(f.Damage) == 0 || lost > 0 || f.Uncounted {
		t.Errorf("the findings are %+v", f)
	}
	salvaged.want("q", sent)
	salvaged.want("consumed", nil)
}
