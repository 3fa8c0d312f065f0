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
// stands for dir and everything under it. No part of the product may import internal/sim or
// internal/testbroker, so only tests can use them.
var mayImport = map[string][]string{
	".":            {"internal/brokerurl", "internal/openwire", "internal/primitive", "internal/rawdial", "watchdog"},
	"watchdog":     {},
	"keelmqtest":   {".", "server"},
	"examples/...": {".", "keelmqtest", "server", "watchdog"},
	"bench/...":    {".", "bench/...", "internal/workload"},
	"test/...":     {".", "keelmqtest", "server", "test/..."},
	"cmd/keelmq":   {".", "internal/backup", "internal/migrate", "internal/engine", "internal/peer", "internal/admin", "internal/admin/api", "internal/javaurl", "internal/access", "internal/config", "internal/importconfig", "internal/version", "internal/workload", "server", "watchdog"},
	"server": {
		"internal/access", "internal/config", "internal/primitive", "internal/version",
		"internal/admin", "internal/core", "internal/datadir", "internal/engine", "internal/frontend/...",
		"internal/journal", "internal/peer", "internal/raftlog", "internal/record", "internal/store", "watchdog",
	},

	"internal/primitive": {},
	"internal/brokerurl": {},
	"internal/javaurl":   {"internal/brokerurl"},
	"internal/openwire":  {"internal/primitive"},
	"internal/stomp":     {"internal/primitive"},
	"internal/selector":  {"internal/primitive"},

	"internal/record":  {},
	"internal/datadir": {"internal/journal", "internal/record"},
	"internal/journal": {},
	"internal/raftlog": {"internal/journal", "internal/record"},
	"internal/store":   {"internal/record"},
	"internal/core":    {"internal/primitive", "internal/record", "internal/selector"},
	"internal/peer":    {"internal/raftlog", "internal/record", "watchdog"},
	"internal/engine": {
		"internal/backup",
		"internal/core", "internal/datadir", "internal/journal", "internal/peer", "internal/raftlog",
		"internal/record", "internal/store", "watchdog",
	},

	"internal/testcert":    {},
	"internal/testdisk":    {},
	"internal/testheap":    {},
	"internal/testpromise": {},
	"internal/version":     {},
	"internal/access":      {"internal/core", "internal/record"},
	"internal/config":      {"internal/peer", "internal/access", "internal/core", "internal/record", "internal/selector", "watchdog"},

	"internal/admin/console": {},
	"internal/admin/monitor": {"internal/core", "internal/record"},
	"internal/admin": {
		"internal/access", "internal/admin/console", "internal/admin/monitor",
		"internal/admin/api", "internal/core", "internal/engine", "internal/frontend", "internal/openwire", "internal/primitive",
		"internal/record", "internal/selector", "watchdog",
	},
	"internal/admin/api": {},

	"internal/frontend": {"internal/core", "internal/engine", "internal/record"},
	"internal/frontend/openwire": {
		"internal/core", "internal/engine", "internal/frontend", "internal/openwire", "internal/primitive", "internal/record",
		"internal/selector", "watchdog",
	},
	"internal/frontend/stomp": {
		"internal/core", "internal/engine", "internal/frontend", "internal/openwire", "internal/primitive", "internal/record",
		"internal/selector", "internal/stomp", "watchdog",
	},

	"internal/importconfig": {"internal/access", "internal/config", "internal/core", "internal/record", "internal/selector"},

	"internal/backup":  {"internal/datadir", "internal/journal", "internal/raftlog", "internal/record", "internal/store"},
	"internal/migrate": {".", "internal/core", "internal/openwire", "internal/primitive", "internal/rawdial"},
	"internal/rawdial": {"internal/openwire"},

	"internal/workload": {".", "internal/openwire", "internal/rawdial"},

	"internal/wiretest": {"internal/openwire"},
	"internal/sim":      {"internal/core", "internal/raftlog", "internal/record", "internal/store"},
	"internal/sim/world": {
		"internal/core", "internal/journal", "internal/primitive", "internal/raftlog", "internal/record", "internal/selector",
		"internal/sim", "internal/store",
	},
	"internal/testbroker": {".", "internal/openwire", "internal/primitive", "server"},
}

// deterministic packages get their time and their input from the caller, so that a simulation can drive them from
// one seed.
var deterministic = []string{"internal/core", "internal/journal", "internal/raftlog", "internal/sim", "internal/sim/world", "internal/store"}

// clockFunctions are the functions of package time that read the clock or wait for it.
var clockFunctions = []string{"After", "AfterFunc", "NewTicker", "NewTimer", "Now", "Since", "Sleep", "Tick", "Until"}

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
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.GoStmt:
			t.Errorf("%s starts a goroutine: leave that to the engine", fset.Position(node.Pos()))
		case *ast.SelectorExpr:
			owner, ok := node.X.(*ast.Ident)
			if ok && owner.Name == timePackage && slices.Contains(clockFunctions, node.Sel.Name) {
				t.Errorf("%s uses time.%s: take the time from the caller", fset.Position(node.Pos()), node.Sel.Name)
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
