package ingest

func (s *Server) adminRoutes() []route { return nil }
