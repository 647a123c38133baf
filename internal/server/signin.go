package server

import (
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/server/auth"
	"github.com/statemill/statemill/internal/server/web"
)

// SignInCallback is the path to which the identity provider sends a browser back.
const SignInCallback = "/ui/sign-in/callback"

const (
	sessionCookie = "statemill_session"
	attemptCookie = "statemill_sign_in"
	// attemptLength is how long a person has to sign in at the provider.
	attemptLength = 15 * time.Minute
	invalidToken  = "that token is not valid"
)

// Sessions says how people sign in to the web page.
type Sessions struct {
	Length time.Duration
	// Secure keeps cookies off plain HTTP.
	Secure bool
	// Provider is nil if people sign in only with tokens.
	Provider *auth.SignIn
}

func (s *Server) signInPage(next, message string) web.Page {
	return web.SignInPage(web.SignIn{Next: localPage(next), Message: message, HasProvider: s.Sessions.Provider != nil})
}

// localPage returns an address if it is one of the web page's, so that a link cannot send a person elsewhere.
func localPage(address string) string {
	u, err := url.Parse(address)
	if err != nil || path.Clean(u.Path) != u.Path || !strings.HasPrefix(u.Path, "/ui/") || strings.HasPrefix(u.Path, "/ui/sign-") {
		return "/"
	}
	return (&url.URL{Path: u.Path, RawQuery: u.RawQuery}).String()
}

// setCookie removes the cookie if it has no value.
func (s *Server) setCookie(x *call, name, value string, length time.Duration) {
	cookie := &http.Cookie{
		Name: name, Value: value, Path: "/", MaxAge: int(length.Seconds()) + 1,
		HttpOnly: true, Secure: s.Sessions.Secure || x.r.TLS != nil, SameSite: http.SameSiteLaxMode,
	}
	if value == "" {
		cookie.MaxAge = -1
	}
	http.SetCookie(x, cookie)
}

func (x *call) redirect(address string) error {
	x.Header().Del("Content-Type")
	x.Header().Set("Location", address)
	x.WriteHeader(http.StatusSeeOther)
	return nil
}

func (s *Server) startSession(x *call, session auth.Session, next string) error {
	x.access.Name = session.Name
	s.audit(x, zap.InfoLevel, "a session began", zap.Time("expires", session.Expires))
	s.setCookie(x, sessionCookie, session.Secret, time.Until(session.Expires))
	return x.redirect(localPage(next))
}

func (s *Server) signInWithToken(x *call) error {
	body, err := readBody(x, maxTokenRequest, io.ReadAll)
	if err != nil {
		return err
	}
	form, _ := url.ParseQuery(string(body)) // What cannot be read is no token.
	x.next = form.Get("next")
	session, err := s.Tokens.SignInWithToken(x.ctx, strings.TrimSpace(form.Get("token")), s.Sessions.Length)
	if err != nil {
		return err
	}
	return s.startSession(x, session, x.next)
}

func (s *Server) requireProvider(handle func(*call) error) func(*call) error {
	return func(x *call) error {
		if s.Sessions.Provider == nil {
			return api.NotFound("this server has no identity provider; sign in with a token")
		}
		return handle(x)
	}
}

func (s *Server) beginSignIn(x *call) error {
	address, attempt, err := s.Tokens.BeginSignIn(x.ctx, *s.Sessions.Provider)
	if err != nil {
		return err
	}
	s.setCookie(x, attemptCookie, url.Values{"attempt": {string(attempt)}, "next": {localPage(x.query("next"))}}.Encode(), attemptLength)
	return x.redirect(address)
}

func (s *Server) finishSignIn(x *call) error {
	var begun url.Values
	if cookie, err := x.r.Cookie(attemptCookie); err == nil {
		begun, _ = url.ParseQuery(cookie.Value)
	}
	s.setCookie(x, attemptCookie, "", 0)
	x.next = begun.Get("next")
	if code := x.query("error"); code != "" {
		return api.Errorf(http.StatusUnauthorized, "unauthorized", "the identity provider did not sign you in (%.40q)", code)
	}
	session, err := s.Tokens.FinishSignIn(x.ctx, *s.Sessions.Provider, auth.Attempt(begun.Get("attempt")), x.query("state"), x.query("code"), s.Sessions.Length)
	if err != nil {
		return err
	}
	return s.startSession(x, session, x.next)
}

func (s *Server) signOut(x *call) error {
	if cookie, err := x.r.Cookie(sessionCookie); err == nil {
		if err := s.Tokens.SignOut(x.ctx, cookie.Value); err != nil {
			return err
		}
	}
	s.setCookie(x, sessionCookie, "", 0)
	return x.redirect("/ui/sign-in")
}

// errorPage answers a page's error with a page. A visitor who has not signed in is asked to.
func (s *Server) errorPage(x *call, route route, failure *api.Error) error {
	if route.needs == noToken {
		if route.pattern == "POST /ui/sign-in" && failure.Code == "unauthorized" {
			failure.Message = invalidToken
		}
		return s.signInPage(x.next, failure.Message).Write(x, failure.Status)
	}
	if failure.Status != http.StatusUnauthorized {
		page := web.ErrorPage(failure)
		page.Visitor = x.visitor()
		return page.Write(x, failure.Status)
	}
	message := ""
	if x.inSession {
		message = "your session has ended"
		s.setCookie(x, sessionCookie, "", 0)
	} else if x.r.Header.Get("Authorization") != "" {
		message = invalidToken
	}
	// A browser covers the page with its own password prompt if there is a challenge.
	prefersPage := s.Sessions.Provider != nil && strings.Contains(x.r.Header.Get("Accept"), "text/html") && !x.r.URL.Query().Has("basic")
	if !x.inSession && !prefersPage {
		x.challenge()
	}
	return s.signInPage(x.r.URL.RequestURI(), message).Write(x, failure.Status)
}

// visitor is the name to show beside the button that signs out. A browser cannot be made to forget a Basic password.
func (x *call) visitor() string {
	if !x.inSession {
		return ""
	}
	return strings.TrimPrefix(x.access.Name, "person:")
}
