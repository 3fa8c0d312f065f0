// Command apicheck fails on a breaking change to a module's exported Go API, as apidiff judges it.
//
//	apicheck [-write] MODULE_DIR
//
// The baseline is api/NAME.go.txt for each public package: its declarations, as Go source. apidiff's
// own baselines are export data, which a reviewer cannot read and a later Go need not.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/exp/apidiff"
)

func main() {
	write := flag.Bool("write", false, "make today's API the baseline")
	if flag.Parse(); flag.NArg() != 1 {
		fmt.Fprintln(os.Stderr, "usage: apicheck [-write] MODULE_DIR")
		os.Exit(2)
	}
	if err := run(flag.Arg(0), *write, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "apicheck:", err)
		os.Exit(1)
	}
}

const baselineSuffix = ".go.txt"

func run(dir string, write bool, out io.Writer) error {
	m := &module{dir: dir, fset: token.NewFileSet()}
	m.importer = importer.ForCompiler(m.fset, "gc", m.openExportData)
	current, err := m.publicPackages()
	if err != nil {
		return err
	}
	if write {
		if err := m.writeBaseline(current); err != nil {
			return err
		}
	}
	promised, err := m.readBaseline()
	if err != nil {
		return err
	}
	report := apidiff.ModuleChanges(&apidiff.Module{Path: m.path, Packages: promised}, &apidiff.Module{Path: m.path, Packages: current})
	if err := report.Text(out); err != nil {
		return err
	}
	for _, change := range report.Changes {
		if write {
			return errors.New("the baseline does not describe the API that it was made from: mend tools/apicheck")
		} else if !change.Compatible {
			return errors.New("programs that use the released API would break: keep what they use")
		}
	}
	return nil
}

type module struct {
	dir, path string
	fset      *token.FileSet
	importer  types.Importer
}

func (m *module) list(args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Dir, cmd.Stderr = m.dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

func (m *module) openExportData(path string) (io.ReadCloser, error) {
	file, err := m.list("-export", "-f", "{{.Export}}", path)
	if err != nil {
		return nil, err
	}
	return os.Open(file)
}

var notPublic = regexp.MustCompile(`/(internal|test)(/|$)`)

func (m *module) publicPackages() (packages []*types.Package, err error) {
	if m.path, err = m.list("-m"); err != nil {
		return nil, err
	}
	paths, err := m.list("-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./...")
	if err != nil {
		return nil, err
	}
	for path := range strings.FieldsSeq(paths) {
		if !notPublic.MatchString(path) {
			pkg, err := m.importer.Import(path)
			if err != nil {
				return nil, err
			}
			packages = append(packages, pkg)
		}
	}
	return packages, nil
}

func (m *module) baselineFiles() (files []string, err error) {
	dir := filepath.Join(m.dir, "api")
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), baselineSuffix) {
			files = append(files, filepath.Join(dir, entry.Name()))
		}
	}
	return files, err
}

func (m *module) writeBaseline(packages []*types.Package) error {
	sources := map[string][]byte{}
	for _, pkg := range packages {
		source, err := declarations(pkg)
		if err != nil {
			return fmt.Errorf("%s: %w", pkg.Path(), err)
		}
		sources[filepath.Join(m.dir, "api", pkg.Name()+baselineSuffix)] = source
	}
	old, err := m.baselineFiles()
	for _, file := range old {
		err = errors.Join(err, os.Remove(file))
	}
	for file, source := range sources {
		err = errors.Join(err, os.WriteFile(file, source, 0o644))
	}
	return err
}

var importComment = regexp.MustCompile(`(?m)^package \w+ // import "(.+)"`)

func (m *module) readBaseline() (packages []*types.Package, err error) {
	files, err := m.baselineFiles()
	if err != nil {
		return nil, err
	} else if len(files) == 0 {
		return nil, errors.New("there is no baseline in api/")
	}
	for _, name := range files {
		source, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		path := importComment.FindSubmatch(source)
		if path == nil {
			return nil, fmt.Errorf("%s does not give its import path after its package clause", name)
		}
		file, err := parser.ParseFile(m.fset, name, source, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		pkg, err := (&types.Config{Importer: m.importer}).Check(string(path[1]), m.fset, []*ast.File{file}, nil)
		if err != nil {
			return nil, fmt.Errorf("the released API names what is gone: %w", err)
		}
		packages = append(packages, pkg)
	}
	return packages, nil
}
