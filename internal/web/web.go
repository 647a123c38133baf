// Package web is the read-only web page. It has no script and no outside asset, and shows nothing
// that is not redacted.
package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"net/http"
	"net/url"
	"sync"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/history"
	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/internal/pattern"
	"github.com/statemill/statemill/internal/status"
	"github.com/statemill/statemill/pkg/events"
)

// Site has a method for each view. An error that the visitor caused is an *api.Error.
type Site struct {
	Ledger  *ledger.Ledger
	Catalog *catalog.Catalog
	Status  *status.Reader
	History *history.Reader
}

// Request is a visit by a token that has been checked.
type Request struct {
	// Scope is the workspaces that the token covers. Workspace is the one in the path, if any.
	Scope     pattern.Set
	Workspace events.Workspace
	Query     url.Values
}

// pageSize is the rows of a table, or the changes, on one page.
const pageSize = 50

// Page is a view with its data.
type Page struct {
	template string
	Title    string
	// Section is the entry of the menu that it belongs to.
	Section string
	Data    any
	// Visitor is who is signed in, if there is a session to end.
	Visitor string
}

// SignIn is what the page for signing in shows.
type SignIn struct {
	// Next is the page to go to afterwards.
	Next, Message string
	HasProvider   bool
}

// SignInPage is the view for a visitor who has not signed in.
func SignInPage(data SignIn) Page {
	return Page{template: "signin", Title: "Sign in", Section: signInSection, Data: data}
}

const signInSection = "sign-in"

// ErrorPage is the view of a request that failed.
func ErrorPage(failure *api.Error) Page {
	return Page{template: "error", Title: http.StatusText(failure.Status), Data: failure}
}

// pager links to the other pages of a listing. A link is empty if there is no such page.
type pager struct{ First, Next, FirstLabel, NextLabel string }

// newPager takes the value of `after` for the next page, or "" on the last.
func newPager(r Request, next, firstLabel, nextLabel string) pager {
	link := func(after string) string {
		query, _ := url.ParseQuery(r.Query.Encode())
		query.Set("after", after)
		if after == "" {
			query.Del("after")
		}
		return "?" + query.Encode()
	}
	p := pager{FirstLabel: firstLabel, NextLabel: nextLabel}
	if r.Query.Get("after") != "" {
		p.First = link("")
	}
	if next != "" {
		p.Next = link(next)
	}
	return p
}

var (
	//go:embed templates
	templateFiles embed.FS
	//go:embed style.css
	style string
)

// The templates are parsed at the first visit, so that no other command pays for it.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(functions()).ParseFS(templateFiles, "templates/*.html"))
})

var contentSecurityPolicy = sync.OnceValue(func() string {
	digest := sha256.Sum256([]byte(style))
	return "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) +
		"'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
})

// Write sends the page. If its template fails, nothing is sent.
func (p Page) Write(w http.ResponseWriter, code int) error {
	var html bytes.Buffer
	if err := templates().ExecuteTemplate(&html, p.template+".html", p); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", contentSecurityPolicy())
	w.Header().Set("Referrer-Policy", "no-referrer")
	if p.Visitor != "" || p.Section == signInSection {
		// Otherwise a browser posts its forms with no origin, and over plain HTTP they look like another site's.
		w.Header().Set("Referrer-Policy", "same-origin")
	}
	w.WriteHeader(code)
	_, err := html.WriteTo(w)
	return err
}
