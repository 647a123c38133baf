package pattern_test

import (
	"testing"

	"github.com/statemill/statemill/internal/pattern"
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
	for _, text := range []string{"", "/", "acme/", "/prod", "a/b/c", "acme/[", "acme/\\"} {
		if _, err := pattern.Parse(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
