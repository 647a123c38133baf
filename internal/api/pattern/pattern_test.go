package pattern_test

import (
	"encoding/json"
	"testing"

	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/pkg/events"
)

func TestMatch(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]bool{
		"*": true, "acme": true, "ac*": true, "acme/*": true, "*/prod-*": true, "acme/prod-eu": true,
		"acm": false, "acme/prod": false, "prod-eu": false, "other/*": false, "*prod-eu": false,
	} {
		p, err := pattern.Parse(text)
		if got := p.Match(events.Workspace{Org: "acme", Name: "prod-eu"}); err != nil || got != want {
			t.Errorf("%s: got %t, %v", text, got, err)
		}
	}
}

func TestBadPatterns(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"", "/", "acme/", "/prod", "a/b/c", "acme/[", "acme/\\", "acme/{a,b}", "acme/a,b", "acme/a|b", "acme/a b"} {
		if _, err := pattern.Parse(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestAStoredPatternThatIsNowRefusedStillOpens(t *testing.T) {
	t.Parallel()
	var p pattern.Pattern
	if err := json.Unmarshal([]byte(`"acme/{a,b}"`), &p); err != nil || p.Match(events.Workspace{Org: "acme", Name: "a"}) {
		t.Errorf("got %q, %v", p, err)
	}
}

func TestMatchText(t *testing.T) {
	t.Parallel()
	for glob, want := range map[string]bool{
		"repo:a/b:main": true, "*": true, "repo:*": true, "*:main": true, "r*a/b*n": true, "repo:a/b:main*": true,
		"repo:a/b": false, "a/b*": false, "*a/b": false, "repo:a/b:main*main": false, "repo:?/b:main": false, "*main*repo*": false,
	} {
		if got := pattern.MatchText(glob, "repo:a/b:main"); got != want {
			t.Errorf("%s: got %t", glob, got)
		}
	}
}
