// Package console is the web console: static files that use /api/v1 from the browser.
// They are plain ES modules, served as they are written.
package console

import (
	"embed"
	"io/fs"
	"net/http"
	"path"
)

//go:embed static
var files embed.FS

// policy lets the page load only its own files and talk only to its own broker. Trusted Types, with
// no policy allowed, make the browser refuse every way of turning a string into markup or script.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes replaces the machine's table of types, which may give .js a type that browsers refuse.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Index is the name of the page. It expects the other files under console/.
const Index = "index.html"

// Serve answers with the named file.
func Serve(w http.ResponseWriter, r *http.Request, name string) {
	content, err := fs.ReadFile(files, "static/"+name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	h := w.Header()
	h.Set("Content-Type", contentTypes[path.Ext(name)])
	h.Set("Content-Security-Policy", policy)
	h.Set("Referrer-Policy", "same-origin")
	_, _ = w.Write(content) // it fails only if the client has gone
}
