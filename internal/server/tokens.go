package server

import (
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/auth"
	"github.com/statemill/statemill/internal/record"
)

const maxTokenRequest = 4 << 10

func (s *Server) tokenRoutes() []route {
	return []route{
		{"GET /v1/tokens", auth.Admin, everywhere(s.listTokens)},
		{"POST /v1/tokens", auth.Admin, everywhere(s.createToken)},
		{"DELETE /v1/tokens/{token}", auth.Admin, everywhere(s.revokeToken)},
	}
}

// everywhere keeps a route from a token that covers only some workspaces, and could reach others through it.
func everywhere(handle func(*exchange) error) func(*exchange) error {
	return func(x *exchange) error {
		if !x.grant.Everywhere() {
			return api.Errorf(http.StatusForbidden, "forbidden", "this needs a token for every workspace, and %q is for %s", x.grant.Name, x.grant.Workspaces)
		}
		return handle(x)
	}
}

func (s *Server) listTokens(x *exchange) error {
	tokens, _, err := s.Tokens.List(x.ctx)
	if err != nil {
		return err
	}
	described := make([]api.Token, len(tokens))
	for i, token := range tokens {
		described[i] = api.Token(token)
	}
	return replyAll(x, described)
}

func (s *Server) createToken(x *exchange) error {
	body, err := x.readAll(maxTokenRequest)
	if err != nil {
		return err
	}
	var token api.Token
	if err := json.Unmarshal(body, &token); err != nil {
		return api.BadRequest("want JSON with a name, a role and workspaces, a pattern such as acme/prod-*")
	}
	token.Created, token.CreatedBy = time.Now().UTC().Truncate(time.Second), x.grant.Name
	secret, err := s.Tokens.Create(x.ctx, record.Token(token))
	switch {
	case errors.Is(err, auth.ErrInvalid):
		return api.BadRequest("%v", err)
	case errors.Is(err, auth.ErrTaken):
		return api.Errorf(http.StatusConflict, "name_taken", "%v", err)
	case err != nil:
		return err
	}
	s.Log.Info("a token was made", zap.String("token", x.grant.Name), zap.String("name", token.Name),
		zap.String("role", token.Role), zap.String("workspaces", string(token.Workspaces)))
	return x.reply(http.StatusOK, api.NewToken{Token: token, Secret: secret})
}

func (s *Server) revokeToken(x *exchange) error {
	// The name is quoted only once it is known to be one, and not the token itself.
	name := x.r.PathValue("token")
	err := s.Tokens.Revoke(x.ctx, name)
	if errors.Is(err, auth.ErrNotFound) {
		return api.NotFound("%v", err)
	}
	if err != nil {
		return err
	}
	s.Log.Info("a token was revoked", zap.String("token", x.grant.Name), zap.String("name", name))
	return x.done()
}
