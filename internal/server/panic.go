package server

import (
	"net/http"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/parallel"
)

// catchPanic turns a handler's panic into an error. net/http would log the panic's value, which could quote a state.
func (s *Server) catchPanic(x *call, handle func(*call) error) (err error) {
	if caught := parallel.Catch(func() { err = handle(x) }); caught != nil {
		s.Log.Error("a request panicked", zap.String("route", x.r.Pattern), zap.Error(caught))
		return api.Errorf(http.StatusInternalServerError, "bug", "statemill panicked; its log has the stack")
	}
	return err
}
