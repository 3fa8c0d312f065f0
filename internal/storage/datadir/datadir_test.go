package datadir

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, fs vfs.FS, path string) *Dir {
	t.Helper()
	d, err := Open(fs, path)
	must(t, err)
	t.Cleanup(func() { must(t, d.Close()) })
	return d
}

func wantRefusal(t *testing.T, path, text string) {
	t.Helper()
	d, err := Open(vfs.Default, path)
	if err == nil {
		t.Fatalf("opened %s (closing: %v), want an error containing %q", path, d.Close(), text)
	}
	if !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "\n") {
		t.Fatalf("got %q, want one line containing %q", err, text)
	}
}

func seeded(seed byte) io.Reader { return rand.NewChaCha8([32]byte{seed}) }

// TestMain lets a test run this binary as a broker that holds a directory until its input ends.
func TestMain(m *testing.M) {
	if path := os.Getenv("DATADIR_TEST_HOLD"); path != "" {
		d, err := Open(vfs.Default, path)
		fmt.Println(err)
		if err == nil {
			_, err = io.Copy(io.Discard, os.Stdin)
			fmt.Println(err, d.Close())
		}
		return
	}
	m.Run()
}

func TestSecondProcessIsRefusedUntilTheFirstDies(t *testing.T) {
	path := t.TempDir()
	holder := exec.CommandContext(t.Context(), os.Args[0])
	holder.Env = append(os.Environ(), "DATADIR_TEST_HOLD="+path)
	_, err := holder.StdinPipe()
	must(t, err)
	output, err := holder.StdoutPipe()
	must(t, errors.Join(err, holder.Start()))
	if line, err := bufio.NewReader(output).ReadString('\n'); line != "<nil>\n" {
		t.Fatalf("the first broker said %q, %v", line, err)
	}
	wantRefusal(t, path, "in use by another broker")
	must(t, holder.Process.Kill())
	if holder.Wait() == nil {
		t.Fatal("the first broker ended by itself")
	}
	open(t, vfs.Default, path)
}

func TestSecondBrokerInOneProcessIsRefusedHoweverThePathIsSpelt(t *testing.T) {
	root := t.TempDir()
	t.Chdir(root)
	d := open(t, vfs.Default, "a/b c/dätä")
	must(t, os.Symlink("a/b c", "link"))
	for _, path := range []string{"a/b c/dätä", "./a//b c/dätä/", filepath.Join(root, "a/b c/dätä"), "link/dätä"} {
		wantRefusal(t, path, "in use by another broker")
	}
	must(t, d.Close())
	open(t, vfs.Default, "link/dätä")
}

func TestOtherPeoplesFilesAreLeftAlone(t *testing.T) {
	for _, name := range []string{"kahadb", "journal", "store"} {
		path := t.TempDir()
		must(t, os.Mkdir(filepath.Join(path, name), 0o700))
		wantRefusal(t, path, fmt.Sprintf("not KeelMQ's, such as %q", name))
		if left, err := os.ReadDir(path); err != nil || len(left) != 1 {
			t.Errorf("the directory now holds %v, %v", left, err)
		}
	}
	path := t.TempDir()
	for _, name := range []string{"lost+found", ".snapshot", ".DS_Store"} {
		must(t, os.Mkdir(filepath.Join(path, name), 0o700))
	}
	open(t, vfs.Default, path)
}

func TestUnusablePathSaysWhy(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, 0o600))
	wantRefusal(t, file, "is a file")
	wantRefusal(t, filepath.Join(file, "data"), "not a directory")
	wantRefusal(t, "", "empty name")
}

func TestChangedDirectoryIsRefused(t *testing.T) {
	for _, c := range []struct {
		want   string
		change func() error
	}{
		{"has format 3 and this KeelMQ reads up to 2", func() error { return os.WriteFile("FORMAT", []byte("KeelMQ data format 3\n"), 0o600) }},
		{"not KeelMQ's format file", func() error { return os.WriteFile("FORMAT", nil, 0o600) }},
		{"lost its FORMAT file", func() error { return os.Remove("FORMAT") }},
		{`journal "journal" is missing`, func() error { return os.RemoveAll("journal") }},
		{`journal "journal" is missing`, func() error { return errors.Join(os.RemoveAll("journal"), os.Mkdir("journal", 0o700)) }},
	} {
		t.Chdir(t.TempDir())
		d := open(t, vfs.Default, ".")
		_, err := d.Identity("a", seeded(1))
		must(t, errors.Join(err, d.Close(), c.change()))
		wantRefusal(t, ".", c.want)
		wantRefusal(t, ".", c.want)
	}
}

func TestIdentityIsKeptAndChecked(t *testing.T) {
	path := t.TempDir()
	d := open(t, vfs.Default, path)
	first, err := d.Identity("a", seeded(1))
	must(t, errors.Join(err, d.SetCluster(42, "b"), d.Close()))
	d = open(t, vfs.Default, path)
	if got, err := d.Identity("c", seeded(2)); err != nil || first.RaftID == 0 || got != (Identity{first.RaftID, 42, "b", true}) {
		t.Fatalf("%+v became %+v, %v", first, got, err)
	}
	raw, err := d.read(identityName)
	must(t, err)
	for i := range raw {
		raw[i] ^= 4
		must(t, os.WriteFile(d.join(identityName), raw, 0o600))
		if _, err := d.Identity("a", seeded(1)); err == nil {
			t.Errorf("a flip in byte %d went unnoticed", i)
		}
		raw[i] ^= 4
	}
}

// These bytes are on the disks of users' clusters.
func TestIdentityOfAClusteredNodeKeepsItsEncoding(t *testing.T) {
	d := open(t, vfs.Default, t.TempDir())
	defer d.Close()
	must(t, os.WriteFile(d.join(identityName), []byte("\xe4\xb9\x1a\x48\x03\x00\x00\x00\x00\x00\x00\x00\x05\x00\x00\x00\x00\x00\x00\x00\x01\x61"), 0o600))
	if id, err := d.Identity("other", seeded(1)); err != nil || id != (Identity{RaftID: 3, ClusterID: 5, Name: "a", Clustered: true}) {
		t.Errorf("got %+v, %v", id, err)
	}
}

func TestCrashAtAnyPointLeavesOneIdentityAndOneWholeStore(t *testing.T) {
	fs, random := vfs.NewCrashableMem(), rand.New(rand.NewPCG(1, 1))
	var saved Identity
	allowed := []string{""} // what both of the store's files may hold
	check := func() {
		survivor := fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: random.IntN(101), RNG: random})
		d := open(t, survivor, "var/data")
		if id, err := d.Identity("other", seeded(2)); err != nil || saved.RaftID != 0 && id.RaftID != saved.RaftID {
			t.Fatalf("identity %+v became %+v, %v", saved, id, err)
		}
		one, _ := d.read("store/1")
		two, _ := d.read("store/2")
		if got := string(one); got != string(two) || got != allowed[0] && got != allowed[len(allowed)-1] {
			t.Fatalf("the store holds %q and %q, want one of %q", one, two, allowed)
		}
		if _, err := survivor.Stat(d.Incoming()); err == nil {
			t.Fatal("an unfinished snapshot was kept")
		}
	}
	d := open(t, errorfs.Wrap(fs, errorfs.InjectorFunc(func(errorfs.Op) error {
		for range 4 {
			check()
		}
		return nil
	})), "var/data")
	saved, err := d.Identity("a", seeded(1))
	must(t, errors.Join(err, d.SetCluster(1, "b")))
	for _, content := range []string{"old", "new"} {
		must(t, fs.MkdirAll(d.Incoming(), 0o700))
		for _, name := range []string{"incoming/1", "incoming/2"} {
			must(t, errors.Join(d.stage(name, []byte(content)), fs.Rename(d.join(name+newSuffix), d.join(name))))
		}
		must(t, syncDir(fs, d.Incoming()))
		allowed = append(allowed, content)
		must(t, d.ReplaceStore())
		allowed = allowed[1:]
		check()
	}
}
