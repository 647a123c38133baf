package web_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

// crawl follows every link from the overview and some searches, and returns the pages by address.
func (s site) crawl() map[string]string {
	s.t.Helper()
	pages := map[string]string{}
	queue := []string{"/", "/ui/search?q=e", "/ui/search?q=terraform_data", "/ui/search?q=cloud", "/ui/search?q=i-", "/ui/search?q=planted"}
	for ; len(queue) > 0; queue = queue[1:] {
		if _, seen := pages[queue[0]]; seen {
			continue
		}
		reply := s.request(queue[0])
		if reply.Code != http.StatusOK {
			s.t.Errorf("a link to %s gives %d", queue[0], reply.Code)
		}
		pages[queue[0]] = regexp.MustCompile(`<time title.*?</time>`).ReplaceAllString(reply.Body.String(), "")
		path, _, _ := strings.Cut(queue[0], "?")
		for _, link := range matches(reply.Body.String(), `<a [^>]*href="([/?][^"]*)"`) {
			if strings.HasPrefix(link, "?") {
				link = path + link
			}
			queue = append(queue, link)
		}
	}
	return pages
}

// fill gives an organization some of everything that a page can name or count.
func (s site) fill(org string) {
	ws := func(name string) events.Workspace { return events.Workspace{Org: org, Name: name} }
	s.Append(s.t, ws("prod"), stateWith(1, shop...))
	s.Append(s.t, ws("prod"), encrypted(2))
	s.Append(s.t, ws("prod"), stateWith(3, shop[0], instance{name: org, id: "i-" + org, input: "a copy of " + secret + "vpc-1"}))
	s.Append(s.t, ws("edge"), withProvider(1, "registry.terraform.io/acme/cloud"))
	s.Append(s.t, ws("edge"), withProvider(2, "registry.terraform.io/"+org+"/cloud"))
	s.Append(s.t, ws("broken"), unrenderable(1))
	s.lock(ws("new"), record.Lock{ID: "lock", Who: org})
	s.hold(ws("prod"), "held")
	s.settle()
}

func TestACrawlWithAScopedTokenFindsNoSecretAndNothingOfOtherWorkspaces(t *testing.T) {
	t.Parallel()
	s := newIndexedSite(t)
	s.fill("acme")
	scoped := s.scopedTo("acme")
	alone := scoped.crawl()
	s.fill("rival")
	// If any name or count came from outside the scope, a page would now differ.
	after := scoped.crawl()
	for address, page := range after {
		if page != alone[address] {
			t.Errorf("%s changed: %s", address, cmp.Diff(alone[address], page))
		}
	}
	if len(after) != len(alone) || len(after) < 40 {
		t.Errorf("the crawls found %d and %d pages", len(alone), len(after))
	}
	all := s.crawl()
	for address, page := range all {
		if strings.Contains(page, secret) {
			t.Errorf("%s has a secret: %s", address, page)
		}
	}
	if !strings.Contains(all["/ui/usage"], "rival/cloud") {
		t.Error("an admin does not see the other organization either")
	}
}
