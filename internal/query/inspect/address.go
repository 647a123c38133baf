package inspect

import (
	"regexp"
	"strings"
	"sync"
)

// keySyntax matches an instance key, such as [0] or ["a"].
const keySyntax = `\[(?:"(?:\\.|[^"\\])*"|[^\]"])*\]`

var (
	moduleSyntax = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?s)^(?:module\.[^.\[]+(?:` + keySyntax + `)?\.)+`) })
	// A key that is never closed takes the rest of the address.
	anyKeySyntax = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?s)` + keySyntax + `|\[.*`) })
)

// ModuleOf returns the module in an instance's address, which is empty for the root module.
func ModuleOf(address string) string {
	return strings.TrimSuffix(moduleSyntax().FindString(address), ".")
}

// WithoutKeys returns an address as the configuration has it, which is how a state names dependencies.
func WithoutKeys(address string) string { return anyKeySyntax().ReplaceAllString(address, "") }
