package server

import (
	"encoding/json"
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
		{"GET /v1/tokens", auth.Admin, requireAllWorkspaces(s.listTokens)},
		{"POST /v1/tokens", auth.Admin, requireAllWorkspaces(s.createToken)},
		{"DELETE /v1/tokens/{token}", auth.Admin, requireAllWorkspaces(s.revokeToken)},
	}
}

// requireAllWorkspaces refuses a token that covers only some workspaces, since the route would let it reach others.
func requireAllWorkspaces(handle func(*call) error) func(*call) error {
	return func(x *call) error {
		if !x.grant.Everywhere() {
			return api.Errorf(http.StatusForbidden, "forbidden", "this needs a token for every workspace, and %q is for %s", x.grant.Name, x.grant.Workspaces)
		}
		return handle(x)
	}
}

func (s *Server) listTokens(x *call) error {
	tokens, damage, err := s.Tokens.List(x.ctx)
	described := make([]api.Token, len(tokens))
	for i, token := range tokens {
		described[i] = api.Token(token)
	}
	for range damage {
		described = append(described, api.Token{Name: "(damaged; see statemill verify)", Workspaces: "*"})
	}
	return x.reply(singlePage(described, err))
}

func (s *Server) createToken(x *call) error {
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
	if err != nil {
		return err
	}
	s.audit(x, zap.InfoLevel, "a token was made", zap.String("name", token.Name),
		zap.String("role", token.Role), zap.String("workspaces", string(token.Workspaces)))
	return x.reply(api.NewToken{Token: token, Secret: secret}, nil)
}

func (s *Server) revokeToken(x *call) error {
	// The name is logged only once it is known to be a name, in case the caller gave the secret instead.
	name := x.r.PathValue("token")
	if err := s.Tokens.Revoke(x.ctx, name); err != nil {
		return err
	}
	s.audit(x, zap.InfoLevel, "a token was revoked", zap.String("name", name))
	return x.done(nil)
}
