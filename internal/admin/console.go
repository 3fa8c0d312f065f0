package admin

import (
	"cmp"
	"net/http"

	"github.com/keelmq/keelmq/internal/admin/console"
)

func consoleRoutes() []Route {
	file := func(w http.ResponseWriter, r *Request) error {
		console.Serve(w, r.Request, cmp.Or(r.PathValue("file"), console.Index))
		return nil
	}
	// People have bookmarks to ActiveMQ's console.
	bookmark := func(w http.ResponseWriter, r *Request) error {
		http.Redirect(w, r.Request, "/", http.StatusFound)
		return nil
	}
	return []Route{
		{Pattern: "GET /{$}", Handle: file, Page: true},
		{Pattern: "GET /console/{file}", Handle: file},
		{Pattern: "GET /admin/{$}", Handle: bookmark, Page: true},
		{Pattern: "GET /admin/{page}", Handle: bookmark, Page: true},
	}
}
