package printable_test

import (
	"testing"

	"github.com/statemill/statemill/internal/helpers/printable"
)

func TestEscape(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ text, want string }{
		"quotes and spaces":  {`a["it's \ ok"]`, `a["it's \ ok"]`},
		"other scripts":      {"größe 名前", "größe 名前"},
		"line breaks":        {"a\r\nb\u2028c", `a\r\nb\u2028c`},
		"terminal sequences": {"\x1b[2J\u009b\a", `\x1b[2J\u009b\a`},
		"direction override": {"a\u202eb", `a\u202eb`},
		"invalid UTF-8":      {"a\x9bb", "a\ufffdb"},
	} {
		if got := printable.Escape(c.text); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
