package printable_test

import (
	"encoding/json"
	"testing"

	"github.com/statemill/statemill/internal/helpers/printable"
)

func TestJSONKeepsItsMeaningAndCannotActOnATerminal(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"\t\"é 日本 😀 <\\n\\\\\"\n": "\t\"é 日本 😀 <\\n\\\\\"\n",
		"\"\u009b2J\x7f\"":        `"\u009b2J\u007f"`,
		"\"\\\\\u202e\"":          `"\\\u202e"`,
		"\"\U000e0041\"":          `"\udb40\udc41"`,
		"\"\x9b\"":                `"\ufffd"`,
	} {
		got := printable.JSON([]byte(text))
		var before, after string
		if json.Unmarshal([]byte(text), &before) != nil || json.Unmarshal(got, &after) != nil || before != after || string(got) != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
