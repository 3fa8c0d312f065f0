package keelmq_test

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

const modulePath = "github.com/keelmq/keelmq"

// mayImport says which of our packages each one may import outside its tests. "." is the client, and "dir/..."
// stands for dir and everything under it. No part of the product may import internal/testkit/sim or
// internal/testkit/testbroker, so only tests can use them.
var mayImport = map[string][]string{
	".":            {"internal/client/...", "internal/codec/openwire", "internal/codec/primitive"},
	"watchdog":     {},
	"keelmqtest":   {".", "server"},
	"examples/...": {".", "keelmqtest", "server", "watchdog"},
	"bench/...":    {".", "bench/...", "internal/tools/workload"},
	"test/...":     {".", "keelmqtest", "server", "test/..."},
	"cmd/keelmq":   {".", "internal/storage/backup", "internal/tools/migrate", "internal/node", "internal/node/peer", "internal/admin", "internal/admin/api", "internal/tools/javaurl", "internal/auth", "internal/config", "internal/tools/importconfig", "internal/version", "internal/tools/workload", "server", "watchdog"},
	"server": {
		"internal/auth", "internal/config", "internal/codec/primitive", "internal/version",
		"internal/admin", "internal/broker", "internal/storage/datadir", "internal/node", "internal/transport", "internal/protocol/...",
		"internal/storage/journal", "internal/node/peer", "internal/storage/raftlog", "internal/storage/record", "internal/storage/store", "watchdog",
	},

	"internal/codec/primitive": {},

	"internal/client/wait":      {},
	"internal/client/values":    {"internal/codec/openwire", "internal/codec/primitive"},
	"internal/client/brokerurl": {"internal/client/wait"},
	"internal/client/conn":      {"internal/client/brokerurl", "internal/client/wait", "internal/codec/openwire"},
	"internal/client/failover":  {"internal/client/brokerurl", "internal/client/conn", "internal/client/wait", "internal/codec/openwire"},
	"internal/client/send":      {"internal/client/brokerurl", "internal/client/conn", "internal/client/failover", "internal/client/wait", "internal/codec/openwire"},
	"internal/client/consume":   {"internal/client/brokerurl", "internal/client/conn", "internal/client/failover", "internal/client/wait", "internal/codec/openwire", "watchdog"},

	"internal/tools/javaurl":  {"internal/client/brokerurl"},
	"internal/codec/openwire": {"internal/codec/primitive"},
	"internal/codec/stomp":    {"internal/codec/primitive"},
	"internal/model/selector": {"internal/codec/primitive"},

	"internal/storage/record":  {},
	"internal/storage/datadir": {"internal/storage/journal", "internal/storage/record"},
	"internal/storage/journal": {},
	"internal/storage/raftlog": {"internal/storage/journal", "internal/storage/record"},
	"internal/storage/store":   {"internal/storage/record"},
	"internal/broker":          {"internal/codec/primitive", "internal/storage/record", "internal/model/selector"},
	"internal/node/peer":       {"internal/storage/raftlog", "internal/storage/record", "watchdog"},
	"internal/node": {
		"internal/storage/backup",
		"internal/broker", "internal/storage/datadir", "internal/storage/journal", "internal/node/peer", "internal/storage/raftlog",
		"internal/node/sched", "internal/storage/record", "internal/storage/store", "watchdog",
	},
	"internal/node/sched": {},

	"internal/testkit/testcert":    {},
	"internal/testkit/testdisk":    {},
	"internal/testkit/testheap":    {},
	"internal/testkit/testpromise": {},
	"internal/version":             {},
	"internal/auth":                {"internal/broker", "internal/storage/record"},
	"internal/config":              {"internal/node/peer", "internal/auth", "internal/broker", "internal/storage/record", "internal/model/selector", "watchdog"},

	"internal/admin/console": {},
	"internal/admin/monitor": {"internal/broker", "internal/storage/record"},
	"internal/admin": {
		"internal/auth", "internal/admin/console", "internal/admin/monitor",
		"internal/admin/api", "internal/broker", "internal/node", "internal/transport", "internal/codec/openwire", "internal/codec/primitive",
		"internal/storage/record", "internal/model/selector", "watchdog",
	},
	"internal/admin/api": {},

	"internal/transport": {"internal/broker", "internal/node", "internal/storage/record"},
	"internal/protocol/openwire": {
		"internal/broker", "internal/node", "internal/transport", "internal/codec/openwire", "internal/codec/primitive", "internal/storage/record",
		"internal/model/selector", "watchdog",
	},
	"internal/protocol/stomp": {
		"internal/broker", "internal/node", "internal/transport", "internal/codec/openwire", "internal/codec/primitive", "internal/storage/record",
		"internal/model/selector", "internal/codec/stomp", "watchdog",
	},

	"internal/tools/importconfig": {"internal/auth", "internal/config", "internal/broker", "internal/storage/record", "internal/model/selector"},

	"internal/storage/backup": {"internal/storage/datadir", "internal/storage/journal", "internal/storage/raftlog", "internal/storage/record", "internal/storage/store"},
	"internal/tools/migrate":  {"internal/broker", "internal/codec/openwire", "internal/codec/primitive", "internal/client/brokerurl", "internal/client/conn"},

	"internal/tools/workload": {".", "internal/codec/openwire", "internal/client/brokerurl", "internal/client/conn", "internal/client/wait"},

	"internal/testkit/wiretest":          {"internal/client/conn", "internal/codec/openwire"},
	"internal/testkit/sim":               {"internal/broker", "internal/storage/raftlog", "internal/storage/record", "internal/storage/store"},
	"internal/testkit/sim/world/simdisk": {"internal/node", "internal/storage/record", "internal/storage/store"},
	"internal/testkit/sim/world": {
		"internal/broker", "internal/storage/journal", "internal/codec/primitive", "internal/storage/raftlog", "internal/storage/record", "internal/model/selector",
		"internal/node/...", "internal/testkit/sim", "internal/testkit/sim/world/simdisk", "internal/storage/store",
	},
	"internal/testkit/testbroker": {".", "internal/codec/openwire", "internal/codec/primitive", "server"},
}

// deterministic packages get their time and their input from the caller, so that a simulation can drive them from
// one seed.
var deterministic = []string{"internal/node", "internal/broker", "internal/storage/journal", "internal/storage/raftlog", "internal/testkit/sim", "internal/testkit/sim/world", "internal/testkit/sim/world/simdisk", "internal/storage/store"}

// clockFunctions are the functions of package time that read the clock or wait for it.
var clockFunctions = []string{"After", "AfterFunc", "NewTicker", "NewTimer", "Now", "Since", "Sleep", "Tick", "Until"}

// hiddenWaits start a timer or a goroutine, or wait for one.
var hiddenWaits = []string{
	"context.AfterFunc", "context.WithDeadline", "context.WithDeadlineCause", "context.WithTimeout", "context.WithTimeoutCause",
	"sync.Cond", "sync.NewCond", "sync.WaitGroup",
}

func TestImportsPointOneWay(t *testing.T) {
	for _, pkg := range ourPackages(t) {
		allowed, listed := allowedImports(pkg.name())
		if !listed {
			t.Errorf("package %s is not in mayImport: add it, with what it may import", pkg.name())
			continue
		}
		for _, imported := range pkg.Imports {
			name, ours := localName(imported)
			if ours && !slices.ContainsFunc(allowed, func(pattern string) bool { return covers(pattern, name) }) {
				t.Errorf("%s imports %s, but may import only %q", pkg.name(), name, allowed)
			}
		}
	}
}

func TestClientNeedsOnlyTheStandardLibrary(t *testing.T) {
	deps := goList(t, "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".")
	for dep := range strings.FieldsSeq(string(deps)) {
		if _, ours := localName(dep); !ours {
			t.Errorf("the client depends on %s", dep)
		}
	}
}

func TestDeterministicPackagesUseNoNetworkGoroutineOrClock(t *testing.T) {
	for _, pkg := range ourPackages(t) {
		if !slices.Contains(deterministic, pkg.name()) {
			continue
		}
		for _, imported := range pkg.Imports {
			if covers("net/...", imported) {
				t.Errorf("%s imports %s", pkg.name(), imported)
			}
		}
		for _, name := range pkg.GoFiles {
			checkDeterministic(t, filepath.Join(pkg.Dir, name))
		}
	}
}

func checkDeterministic(t *testing.T, filename string) {
	t.Helper()
	fset := token.NewFileSet()
	file, err := parser.ParseFile(fset, filename, nil, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	timePackage := "time"
	for _, spec := range file.Imports {
		if spec.Path.Value == strconv.Quote("time") && spec.Name != nil {
			timePackage = spec.Name.Name
		}
	}
	inSelect := map[ast.Node]bool{}
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.GoStmt:
			t.Errorf("%s starts a goroutine: leave that to the node's scheduler", fset.Position(node.Pos()))
		case *ast.SelectStmt:
			// Only Pebble's adapter may wait, since the simulation replaces Pebble.
			if filepath.Base(filename) != "pebble.go" && !slices.ContainsFunc(node.Body.List, func(s ast.Stmt) bool { return s.(*ast.CommClause).Comm == nil }) {
				t.Errorf("%s has a select that waits: leave that to the node's scheduler", fset.Position(node.Pos()))
			}
			for _, clause := range node.Body.List {
				if comm := clause.(*ast.CommClause).Comm; comm != nil {
					for part := range ast.Preorder(comm) {
						inSelect[part] = true
					}
				}
			}
		case *ast.SendStmt, *ast.UnaryExpr:
			if unary, ok := node.(*ast.UnaryExpr); !inSelect[node] && (!ok || unary.Op == token.ARROW) {
				t.Errorf("%s waits for a channel: leave that to the node's scheduler", fset.Position(node.Pos()))
			}
		case *ast.SelectorExpr:
			owner, ok := node.X.(*ast.Ident)
			if ok && owner.Name == timePackage && slices.Contains(clockFunctions, node.Sel.Name) {
				t.Errorf("%s uses time.%s: take the time from the caller", fset.Position(node.Pos()), node.Sel.Name)
			}
			if ok && slices.Contains(hiddenWaits, owner.Name+"."+node.Sel.Name) {
				t.Errorf("%s uses %s.%s: leave that to the node's scheduler", fset.Position(node.Pos()), owner.Name, node.Sel.Name)
			}
		}
	}
}

func allowedImports(name string) (allowed []string, listed bool) {
	for pattern, allowed := range mayImport {
		if covers(pattern, name) {
			return allowed, true
		}
	}
	return nil, false
}

func covers(pattern, name string) bool {
	dir, tree := strings.CutSuffix(pattern, "/...")
	return name == dir || tree && strings.HasPrefix(name, dir+"/")
}

// localName gives an import path relative to this module, and whether it lies in this module.
func localName(importPath string) (name string, ours bool) {
	return path.Clean("." + strings.TrimPrefix(importPath, modulePath)), covers(modulePath+"/...", importPath)
}

type listedPackage struct {
	ImportPath, Dir  string
	GoFiles, Imports []string
}

func (p listedPackage) name() string {
	name, _ := localName(p.ImportPath)
	return name
}

func ourPackages(t *testing.T) []listedPackage {
	t.Helper()
	var packages []listedPackage
	decoder := json.NewDecoder(bytes.NewReader(goList(t, "-json=ImportPath,Dir,GoFiles,Imports", "./...")))
	for decoder.More() {
		var pkg listedPackage
		if err := decoder.Decode(&pkg); err != nil {
			t.Fatal(err)
		}
		packages = append(packages, pkg)
	}
	if len(packages) == 0 {
		t.Fatal("go list found no packages")
	}
	return packages
}

func goList(t *testing.T, args ...string) []byte {
	t.Helper()
	if err := readTree(); err != nil {
		t.Fatal(err)
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list", "-tags=interop"}, args...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return out
}

// readTree opens every source directory. The test cache does not see what a child process reads, and would
// otherwise repeat an old pass after an import had changed.
var readTree = sync.OnceValue(func() error {
	return filepath.WalkDir(".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && name != "." && (entry.Name()[0] == '.' || entry.Name() == "testdata") {
			return fs.SkipDir
		}
		return err
	})
})
