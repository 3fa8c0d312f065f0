//go:build unix

package docs

import (
	"bytes"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

// A page is a Markdown file.
type page struct {
	name    string // from the root of the repository
	blocks  []block
	spans   []string // code within a line
	cases   []string // names of acceptance cases, which are in italics
	links   []string
	anchors []string
}

// A block is code on lines of its own.
type block struct {
	line    int
	section string // the anchor of the heading above it
	kind    string // the words after the fence, without file=NAME; "" if it is indented
	file    string
	text    string
}

var notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)

func parsePage(name string, source []byte) *page {
	p := &page{name: name}
	var section string
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) { // it fails only if this function does
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.Heading:
			// As GitHub makes them.
			plain := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(textOf(node, source)), ""), " ", "-")
			section = plain
			for n := 1; slices.Contains(p.anchors, section); n++ {
				section = fmt.Sprint(plain, "-", n)
			}
			p.anchors = append(p.anchors, section)
		case *ast.Link:
			p.links = append(p.links, string(node.Destination))
		case *ast.Image:
			p.links = append(p.links, string(node.Destination))
		case *ast.CodeSpan:
			p.spans = append(p.spans, strings.ReplaceAll(textOf(node, source), "\n", " "))
		case *ast.Emphasis:
			if name := textOf(node, source); strings.Contains(name, "_") {
				p.cases = append(p.cases, name)
			}
		case *ast.FencedCodeBlock, *ast.CodeBlock:
			p.blocks = append(p.blocks, newBlock(node, source, section))
		}
		return ast.WalkContinue, nil
	})
	return p
}

func newBlock(node ast.Node, source []byte, section string) block {
	b := block{section: section, text: string(node.Lines().Value(source))}
	if node.Lines().Len() > 0 {
		b.line = 1 + bytes.Count(source[:node.Lines().At(0).Start], []byte("\n"))
	}
	if fenced, ok := node.(*ast.FencedCodeBlock); ok && fenced.Info != nil {
		b.kind, b.file, _ = strings.Cut(string(fenced.Info.Value(source)), " file=")
	}
	return b
}

func textOf(node ast.Node, source []byte) (all string) {
	if leaf, ok := node.(*ast.Text); ok {
		return string(leaf.Value(source))
	}
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		all += textOf(child, source)
	}
	return all
}

// checkLink leaves other sites alone, since tests use no network.
func (p *page) checkLink(link string) error {
	u, err := url.Parse(link)
	if err != nil || u.Scheme != "" {
		return err
	}
	target := p
	if u.Path != "" {
		name := path.Join(path.Dir(p.name), u.Path)
		if err := checkExists(name); err != nil || u.Fragment == "" {
			return err
		}
		source, err := os.ReadFile(filepath.Join(root, name))
		if err != nil {
			return err
		}
		target = parsePage(name, source)
	}
	if !slices.Contains(target.anchors, u.Fragment) {
		return fmt.Errorf("%s has no heading #%s", target.name, u.Fragment)
	}
	return nil
}

// checkExists takes a name or a pattern from the root of the repository.
func checkExists(name string) error {
	if matches, err := filepath.Glob(filepath.Join(root, name)); err != nil || len(matches) == 0 || !filepath.IsLocal(name) {
		return fmt.Errorf("%s is not in the repository", name)
	}
	return nil
}
