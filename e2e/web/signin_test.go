//go:build e2e

package web_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/zitadel/oidc/v3/example/server/exampleop"
	"github.com/zitadel/oidc/v3/example/server/storage"
	"github.com/zitadel/oidc/v3/pkg/oidc"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

// withGroups puts the first of the provider's two example users in groups.
type withGroups struct{ *storage.Storage }

func (s withGroups) SetUserinfoFromToken(ctx context.Context, info *oidc.UserInfo, tokenID, subject, origin string) error {
	if subject == "id1" {
		info.AppendClaims("groups", []string{"everyone", "cn=payments"})
	}
	return s.Storage.SetUserinfoFromToken(ctx, info, tokenID, subject, origin)
}

// startProvider runs ZITADEL's OpenID provider, and returns its URL.
func startProvider(t *testing.T, redirect string) string {
	server := httptest.NewUnstartedServer(nil)
	issuer := "http://" + server.Listener.Addr().String() + "/"
	clients := map[string]*storage.Client{"statemill": storage.WebClient("statemill", "client-secret", redirect)}
	server.Config.Handler = exampleop.SetupServer(issuer, withGroups{storage.NewStorageWithClients(storage.NewUserStore(issuer), clients)}, nil, false)
	server.Start()
	t.Cleanup(server.Close)
	return issuer
}

func (b browser) submit(values map[string]string) chromedp.Action[chromedp.Void] {
	for id, value := range values {
		run(b, chromedp.Evaluate[string](fmt.Sprintf("document.getElementById(%q).value = %q", id, value)))
	}
	return chromedp.Click(chromedp.CSS("form:has(input[type=password]) button"))
}

func (b browser) load(action chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	_, err := chromedp.RunResponse(b.ctx, action)
	stack.Must(b.t, err)
}

func (b browser) wantNo(text string) {
	b.t.Helper()
	if page := run(b, chromedp.Evaluate[string](`document.body.innerText`)); strings.Contains(page, text) {
		b.t.Errorf("the page shows %s:\n%s", text, page)
	}
}

func TestSigningInAndOut(t *testing.T) {
	t.Parallel()
	listen := fmt.Sprint("127.0.0.1:", stack.FreePorts(t, 1)[0])
	s := stack.Run(t, stack.Options{Env: []string{
		"STATEMILL_LISTEN=" + listen, "STATEMILL_SIGN_IN_ISSUER=" + startProvider(t, "http://"+listen+"/ui/sign-in/callback"),
		"STATEMILL_SIGN_IN_CLIENT_ID=statemill", "STATEMILL_SIGN_IN_CLIENT_SECRET=client-secret",
		"STATEMILL_SIGN_IN_GROUP=cn=payments=acme/pay*;admins=*",
	}})
	for _, name := range []string{"acme/payments", "acme/network"} {
		s.Push(name, ledgertest.State("lineage", 1, "value"))
	}
	b := openBrowser(t, "http://127.0.0.1:", "")
	provider, signOut, list := chromedp.Click(chromedp.CSS("#provider")), chromedp.Click(chromedp.CSS("#sign-out")), chromedp.Navigate(s.URL()+"/ui/workspaces")

	b.visit("sign-in", list, "Sign in with your identity provider")
	b.load(provider)
	b.visit("no-group", b.submit(map[string]string{"username": "test-user2", "password": "verysecure"}), "has no group")
	b.load(provider)
	b.visit("signed-in", b.submit(map[string]string{"username": "test-user@127.0.0.1", "password": "verysecure"}), "acme/payments", "Sign out")
	b.wantNo("acme/network")
	b.visit("forbidden", chromedp.Navigate(s.URL()+"/ui/workspaces/acme/network"), "does not cover")
	cookies, err := chromedp.Call(b.ctx, network.GetCookies, network.GetCookiesParams{})
	stack.Must(t, err)

	b.visit("signed-out", signOut, "Sign in")
	b.visit("sign-in-again", list, "Sign in")
	b.wantNo("acme/")
	// A copy of the cookie is of no use either.
	if len(cookies.Cookies) != 1 {
		t.Fatalf("the cookies are %+v", cookies.Cookies)
	}
	s.Send("", "GET /ui/workspaces", "", "Cookie", cookies.Cookies[0].Name+"="+cookies.Cookies[0].Value).Expect(t, http.StatusUnauthorized, "session has ended")
	s.Send("", "GET /ui/sign-in/callback?code=a&state=b", "").Expect(t, http.StatusUnauthorized, "did not begin in this browser")

	token := strings.TrimSpace(s.CLI("tokens", "create", "viewer", "--grant", "redacted:acme/network"))
	b.visit("wrong-token", b.submit(map[string]string{"token": "wrong"}), "that token is not valid", "Sign in with a token")
	b.visit("with-a-token", b.submit(map[string]string{"token": token}), "acme/network", "viewer")
	b.wantNo("acme/payments")
	b.visit("token-signed-out", signOut, "Sign in")
	b.visit("basic", chromedp.Navigate("http://viewer:"+token+"@"+listen+"/ui/workspaces?basic"), "acme/network")
}
