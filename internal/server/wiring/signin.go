package wiring

import (
	"strings"
	"time"

	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/server"
	"github.com/statemill/statemill/internal/server/auth"
)

// SignIn is the settings for signing in to the web page.
type SignIn struct {
	SignInIssuer       string        `placeholder:"URL" help:"An OpenID Connect provider through which people sign in to the web page."`
	SignInClientID     string        `name:"sign-in-client-id" placeholder:"ID" help:"statemill's client ID there."`
	SignInClientSecret string        `placeholder:"SECRET" help:"That client's secret, if it has one."`
	SignInGroup        []string      `sep:";" placeholder:"GROUP=GLOB" help:"Let a group's members see some workspaces. Repeat it, or separate several with semicolons."`
	SignInGroupsClaim  string        `default:"groups" placeholder:"CLAIM" help:"The claim that lists a person's groups (default: ${default})."`
	SignInScopes       []string      `default:"email,profile" placeholder:"SCOPE" help:"Scopes to ask for besides openid. Some providers need groups (default: ${default})."`
	SessionLength      time.Duration `default:"8h" help:"How long a person stays signed in."`
}

func (s SignIn) sessions(publicURL string) (server.Sessions, error) {
	sessions := server.Sessions{Length: s.SessionLength, Secure: strings.HasPrefix(publicURL, "https:")}
	switch {
	case s.SessionLength < time.Second:
		return sessions, command.Usagef("--session-length must be at least 1s")
	case s.SignInIssuer+s.SignInClientID == "" && len(s.SignInGroup) == 0:
		return sessions, nil
	case s.SignInIssuer == "" || s.SignInClientID == "" || len(s.SignInGroup) == 0:
		return sessions, command.Usagef("--sign-in-issuer, --sign-in-client-id and --sign-in-group go together")
	}
	if err := auth.CheckIssuer(s.SignInIssuer); err != nil {
		return sessions, command.Usagef("--sign-in-issuer: %v", err)
	}
	groups := map[string]pattern.Set{}
	for _, text := range s.SignInGroup {
		// A group's name may have an equals sign, as in cn=platform.
		at := strings.LastIndex(text, "=")
		if at < 1 {
			return sessions, command.Usagef("--sign-in-group %.80q is not GROUP=GLOB, such as platform=acme/*", text)
		}
		workspaces, err := pattern.Parse(text[at+1:])
		if err != nil {
			return sessions, command.Usagef("--sign-in-group: %v", err)
		}
		groups[text[:at]] = append(groups[text[:at]], workspaces)
	}
	sessions.Provider = &auth.SignIn{
		Issuer: s.SignInIssuer, ClientID: s.SignInClientID, ClientSecret: s.SignInClientSecret, RedirectURL: publicURL + server.SignInCallback,
		Scopes: s.SignInScopes, GroupsClaim: s.SignInGroupsClaim, Groups: groups,
	}
	return sessions, nil
}
