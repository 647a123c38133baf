package ingest

func (s *Server) historyRoutes() []route { return nil }
