//go:build e2e

// Package web_test drives the web page in headless Chromium.
package web_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/client"
	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/internal/ledger/ledgertest"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of every view, wide and narrow")

const (
	prod   = "acme/prod"
	markup = `<img src=x onerror="document.title='run'"></code><script>document.title='run'</script>`
	secret = "planted-secret-7f3a9c"
)

// withMarkup adds to a state a resource whose key and value are markup, and which holds a secret.
func withMarkup(state []byte) []byte {
	key, _ := json.Marshal(markup)
	return bytes.Replace(state, []byte(`"resources": [`), fmt.Appendf(nil, `"resources": [{"mode":"managed","type":"aws_db_instance","name":"odd",
		"provider":"provider[\"registry.terraform.io/hashicorp/aws\"]","instances":[{"index_key":%s,"schema_version":2,"attributes":{"engine":%[1]s,"password":%q}}]},`, key, secret), 1)
}

// populate gives the server some of everything that the page can show.
func populate(t *testing.T) *stack.Stack {
	t.Helper()
	s := stack.Run(t, stack.Options{Env: []string{"STATEMILL_PUBLISH=acme"}})
	s.CacheFleetSchemas()
	for _, name := range []string{prod, "acme/staging", "acme/edge", "acme/broken"} {
		s.Platform.CreateWorkspace(name)
	}
	aws := func(serial, instances int) []byte {
		return fleet.State{Instances: instances, Serial: uint64(serial)}.Bytes()
	}
	for serial, instances := range []int{12, 12, 19, 24, 24, 31, 33, 42, 42, 47, 39, 39, 44, 52, 58, 58, 63, 63, 70, 74} {
		written, err := s.Client().AddHistory(t.Context(), api.PastVersion{
			Workspace: stack.Workspace(t, prod), Source: api.Source{Kind: api.FromPlatform},
			Time: time.Now().AddDate(0, 0, 19*(serial-20)),
		}, client.Bytes(aws(serial+1, instances)))
		stack.Must(t, err)
		s.Await(prod, written.ID, stack.Rendered)
	}
	stack.Must(t, s.Client().SetPins(t.Context(), stack.Workspace(t, prod), fleet.Pins()))
	for i, instances := range []int{74, 81, 81, 86, 83} {
		s.Push(prod, aws(21+i, instances))
	}
	s.Push(prod, withMarkup(aws(26, 85)))
	s.Await(prod, api.Latest, stack.Published)

	_, err := s.Platform.Write("acme/staging", ledgertest.State("theirs", 9, "value"))
	stack.Must(t, err)
	s.Push("acme/staging", aws(1, 20))
	s.Push("acme/edge", bytes.ReplaceAll(aws(1, 6), []byte("hashicorp/aws"), []byte("acme/cloud")))
	s.Push("acme/broken", []byte(`{"version":4,"serial":1,"lineage":"l","resources":[{"mode":"other","type":"a_b","name":"c"}]}`))
	for _, name := range []string{"acme/staging", "acme/edge"} {
		s.Await(name, api.Latest, func(v api.Version) bool { return v.Publish.Reason != "" })
	}
	s.Await("acme/broken", api.Latest, stack.Published)
	return s
}

var userInfo = regexp.MustCompile(`//[^/]*@`)

type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T, origin, token string) browser {
	t.Helper()
	path, err := exec.LookPath("chromium")
	stack.Must(t, err)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.NoSandbox,
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx, chromedp.WithListener(func(event any) {
		if e, ok := event.(*network.EventRequestWillBeSent); ok && !strings.HasPrefix(userInfo.ReplaceAllString(e.Request.URL, "//"), origin) && !strings.HasPrefix(e.Request.URL, "data:") {
			t.Errorf("the page asked for %s", e.Request.URL)
		}
	}))
	t.Cleanup(cancel)
	if token == "" {
		return browser{t, ctx}
	}
	_, err = chromedp.Call(ctx, network.SetExtraHTTPHeaders, network.SetExtraHTTPHeadersParams{Headers: network.Headers{"Authorization": "Bearer " + token}})
	stack.Must(t, err)
	return browser{t, ctx}
}

func run[T any](b browser, action chromedp.Action[T]) T {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, action)
	stack.Must(b.t, err)
	return result
}

func (b browser) count(selector string) int {
	return run(b, chromedp.Evaluate[int](fmt.Sprintf("document.querySelectorAll(%q).length", selector)))
}

// visit takes an action that loads a view, and checks it at two widths.
func (b browser) visit(name string, action chromedp.Action[chromedp.Void], texts ...string) {
	b.t.Helper()
	response, err := chromedp.RunResponse(b.ctx, action)
	stack.Must(b.t, err)
	if policy := fmt.Sprint(response.Headers["Content-Security-Policy"]); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		b.t.Errorf("%s has the policy %s", name, policy)
	}
	if run(b, chromedp.Evaluate[int](`document.styleSheets.length`)) != 1 {
		b.t.Errorf("the policy of %s blocks its own style", name)
	}
	text, html, foreign := run(b, chromedp.Evaluate[string](`document.body.innerText`)), run(b, chromedp.OuterHTML(chromedp.CSS("html"))), b.count("img, script")
	for _, want := range texts {
		if !strings.Contains(text, want) {
			b.t.Errorf("%s lacks %q:\n%s", name, want, text)
		}
	}
	if foreign > 0 || strings.Contains(html, secret) {
		b.t.Errorf("%s has %d elements from the state, or its secret", name, foreign)
	}
	for _, width := range []int64{390, 1200} {
		run(b, chromedp.EmulateViewport(width, 800))
		if overflow := run(b, chromedp.Evaluate[int](`document.documentElement.scrollWidth - innerWidth`)); overflow > 0 {
			b.t.Errorf("%s is %d pixels too wide for %d", name, overflow, width)
		}
		if *screenshots != "" {
			picture := run(b, chromedp.CaptureScreenshot())
			stack.Must(b.t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d.png", name, width)), picture, 0o600))
		}
	}
}

func click(selector string) chromedp.Action[chromedp.Void] {
	return chromedp.Click(chromedp.CSS(selector))
}

func TestEveryView(t *testing.T) {
	s := populate(t)
	s.Send("", "GET /", "").Expect(t, http.StatusUnauthorized, "token")
	// Even an admin sees no secret here.
	b := openBrowser(t, s.URL(), stack.AdminToken)
	b.visit("overview", chromedp.Navigate(s.URL()), "Backlog", "acme/staging", "diverged", "statemill adopt acme/staging", "acme/broken", "the mode must be")
	b.visit("schemas", click(`nav a[href="/ui/schemas"]`), "registry.terraform.io/acme/cloud")
	b.visit("workspaces", click(`nav a[href="/ui/workspaces"]`), prod, "acme/edge", "partial")
	b.visit("timeline", click(`a[href="/ui/workspaces/acme/prod"]`), "exact", "inferred", "published")
	if bars := b.count(".chart rect"); bars != 26 {
		t.Errorf("the chart has %d bars", bars)
	}
	b.visit("changes", click(`form button`), "3 added", `aws_db_instance.odd["<img src=x onerror=`, "sensitive value")
	b.visit("stopped", chromedp.Navigate(s.URL()+"/ui/workspaces/acme/staging"), "Publishing is stopped")
	b.visit("filter", chromedp.Navigate(s.URL()+"/ui/workspaces?q="+url.QueryEscape(`">`+markup)), "Workspaces")
	b.visit("error", chromedp.Navigate(s.URL()+"/ui/workspaces/acme/prod/diff?to="+url.QueryEscape(markup)), "has no version")
}
