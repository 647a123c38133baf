package secrets

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func setOf(secrets ...string) *Set {
	var c Collector
	for _, secret := range secrets {
		c.Add([]byte(secret))
	}
	return c.Set()
}

func TestIn(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("0123456789", 200)
	set := setOf("7 chars", "日本語の七文字", "8 chars!", `say "<x>"`, long)
	for text, want := range map[string]bool{
		"has 7 chars":  false,
		"日本語の七文字":      false,
		"has 8 chars!": true,
		"8 chars?":     false,
		long[:1024]:    true,
		long[:1023]:    false,
	} {
		if got := set.In([]byte(text)); got != want {
			t.Errorf("%.40s: got %t", text, got)
		}
	}
}

// With an alphabet of two letters, secrets often overlap or are prefixes of one another.
func TestInAgreesWithContains(t *testing.T) {
	t.Parallel()
	letters := rapid.RuneFrom([]rune("ab"))
	rapid.Check(t, func(t *rapid.T) {
		secrets := rapid.SliceOf(rapid.StringOfN(letters, 8, 12, -1)).Draw(t, "secrets")
		set := setOf(secrets...)
		for _, text := range rapid.SliceOfN(rapid.StringOfN(letters, 6, 30, -1), 20, 20).Draw(t, "texts") {
			want := slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(text, secret) })
			if set.In([]byte(text)) != want {
				t.Fatalf("%s: want %t", text, want)
			}
		}
	})
}
