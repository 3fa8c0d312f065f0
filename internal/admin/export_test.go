package admin

// RoutePatterns returns the pattern of every route that a server has.
func RoutePatterns() (patterns []string) {
	for _, route := range new(Server).routes() {
		patterns = append(patterns, route.Pattern)
	}
	return patterns
}
