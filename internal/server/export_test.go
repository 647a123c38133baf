package server

// RoutePatterns returns the method and path of every route.
func (s *Server) RoutePatterns() (patterns []string) {
	for _, route := range s.routes() {
		patterns = append(patterns, route.pattern)
	}
	return patterns
}
