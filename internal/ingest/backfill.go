package ingest

// Hooks is what the route for run notifications needs.
type Hooks struct{}

func (s *Server) backfillRoutes() []route { return nil }
