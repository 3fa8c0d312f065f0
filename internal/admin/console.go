package admin

import (
	"cmp"
	"net/http"

	"github.com/keelmq/keelmq/internal/admin/console"
)

func consoleRoutes() []route {
	file := func(w http.ResponseWriter, r *request) error {
		console.Serve(w, r.Request, cmp.Or(r.PathValue("file"), console.Index))
		return nil
	}
	// People have bookmarks to ActiveMQ's console.
	bookmark := func(w http.ResponseWriter, r *request) error {
		http.Redirect(w, r.Request, "/", http.StatusFound)
		return nil
	}
	return []route{
		{Pattern: "GET /{$}", Handle: file, Page: true, Public: true},
		{Pattern: "GET /console/{file}", Handle: file, Public: true},
		{Pattern: "GET /admin/{$}", Handle: bookmark, Page: true, Public: true},
		{Pattern: "GET /admin/{page}", Handle: bookmark, Page: true, Public: true},
	}
}
