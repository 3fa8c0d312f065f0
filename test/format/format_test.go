// Package format_test holds the broker to the data that each release wrote. See docs/format.md.
package format_test

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/storage/backup"
	"github.com/keelmq/keelmq/internal/storage/record"
	"github.com/keelmq/keelmq/server"
)

func TestDataOfEveryReleaseOpens(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/*.zip")
	must(t, err)
	newest := 0
	for _, path := range paths {
		archive, err := os.ReadFile(path)
		must(t, err)
		newest = max(newest, formatOf(t, unpack(t, archive)))
		t.Run(filepath.Base(path), func(t *testing.T) { checkFixture(t, archive) })
	}
	if newest != int(record.NewestFormat) {
		t.Errorf("no fixture has format %d: docs/format.md says how to add one", int(record.NewestFormat))
	}
}

func unpack(t *testing.T, archive []byte) (root string) {
	r, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	must(t, err)
	root = t.TempDir()
	must(t, os.CopyFS(root, r))
	return root
}

func formatOf(t *testing.T, root string) (format int) {
	text, err := os.ReadFile(filepath.Join(root, dataName, "FORMAT"))
	must(t, err)
	_, err = fmt.Sscanf(string(text), "KeelMQ data format %d\n", &format)
	must(t, err)
	return format
}

func checkFixture(t *testing.T, archive []byte) {
	root := unpack(t, archive)
	dir, format := filepath.Join(root, dataName), formatOf(t, root)
	run := func(name string, test func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
	// So a new kind of anything fails here until a fixture has it.
	if format == int(record.NewestFormat) {
		run("has every kind", func(t *testing.T) { wantEveryKind(t, copyOf(t, dir)) })
	}
	run("directory", func(t *testing.T) {
		withBroker(t, copyOf(t, dir), func(broker *server.Server) {
			wantIdentity(t, broker, dir)
			wantFormat(t, broker, format)
			findSpecimens(t, broker, format, false)
		})
	})
	if format < int(record.NewestFormat) {
		run("after the switch", func(t *testing.T) {
			switched := copyOf(t, dir)
			withBroker(t, switched, func(broker *server.Server) {
				connect(t, broker, "operator").order(http.MethodPost, "/upgrade", http.StatusNoContent)
			})
			withBroker(t, switched, func(broker *server.Server) {
				wantFormat(t, broker, int(record.NewestFormat))
				findSpecimens(t, broker, format, false)
			})
		})
	}
	run("backup", func(t *testing.T) {
		file, err := os.Open(filepath.Join(root, backupName))
		must(t, err)
		defer file.Close()
		restored := t.TempDir()
		manifest, err := backup.Restore(t.Context(), file, vfs.Default, restored, nil)
		if err != nil || manifest.Broker != "fixture" || manifest.Taken.IsZero() {
			t.Fatalf("restored %+v, %v", manifest, err)
		}
		withBroker(t, restored, func(broker *server.Server) {
			wantFormat(t, broker, format)
			findSpecimens(t, broker, format, true)
		})
	})
	run("check", func(t *testing.T) {
		salvaged := t.TempDir()
		findings, err := backup.Check(t.Context(), dir, filepath.Join(salvaged, dataName), nil)
		must(t, err)
		if got := formatOf(t, salvaged); got != format {
			t.Errorf("the salvaged directory has format %d", got)
		}
		if intact, lost := findings.Totals(); intact == 0 || lost > 0 || len(findings.Damage) > 0 || findings.Uncounted {
			t.Errorf("the findings are %+v", findings)
		}
	})
}

func findSpecimens(t *testing.T, broker *server.Server, format int, restored bool) {
	for _, s := range specimens {
		for _, name := range []string{flushed + "." + s.name, unapplied + "." + s.name} {
			if s.since <= format {
				t.Run(name, func(t *testing.T) {
					c := connect(t, broker, name)
					c.restored = restored
					s.plan(c).find()
				})
			}
		}
	}
}

// wantFormat checks what a broker writes, and the first line of its backups.
func wantFormat(t *testing.T, broker *server.Server, format int) {
	if got := get[api.Broker](t, broker, "/broker").DataFormat; got != format {
		t.Errorf("the broker writes format %d, want %d", got, format)
	}
	if _, stream := request(t, broker, http.MethodPost, "/backup"); !bytes.HasPrefix(stream, fmt.Appendf(nil, "KeelMQ backup %d\n", format)) {
		t.Errorf("its backup starts with %.20q, want format %d", stream, format)
	}
}

func wantIdentity(t *testing.T, broker *server.Server, dir string) {
	raw, err := os.ReadFile(filepath.Join(dir, "IDENTITY"))
	must(t, err)
	node, cluster := fmt.Sprintf("%016x", binary.LittleEndian.Uint64(raw[4:])), fmt.Sprintf("%016x", binary.LittleEndian.Uint64(raw[12:]))
	got := get[api.Cluster](t, broker, "/cluster")
	if got.ClusterID != cluster || got.Clustered || len(got.Members) != 1 || got.Members[0].ID != node || got.Members[0].Name != "fixture" {
		t.Errorf("the cluster is %+v, want node %s of %s alone", got, node, cluster)
	}
}

func wantError(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got the error %v, want one that mentions %q", err, text)
		}
	}
}
