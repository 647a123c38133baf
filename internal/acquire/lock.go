package acquire

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/statemill/statemill/pkg/schemacache"
)

// Lock is a lock file: the releases that it selects, and the hashes of their packages.
type Lock map[Release][]string

// ReadLock reads a lock file.
func ReadLock(path string) (Lock, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	// This also refuses a file that would be too much for the parser.
	pins, err := schemacache.ParseLockFile(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	text, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	file, _ := hclsyntax.ParseConfig(text, path, hcl.InitialPos)
	lock := Lock{}
	for _, block := range file.Body.(*hclsyntax.Body).Blocks {
		if block.Type != "provider" {
			continue
		}
		r, _ := ParseRelease(block.Labels[0], "")
		r.Version = pins[r.Provider]
		hashes, ok := literals(block.Body.Attributes["hashes"])
		if !ok {
			return nil, fmt.Errorf("%s: line %d: the hashes must be a list of quoted strings", path, block.TypeRange.Start.Line)
		}
		lock[r] = append(lock[r], hashes...)
	}
	return lock, nil
}

func literals(list *hclsyntax.Attribute) (all []string, ok bool) {
	if list == nil {
		return nil, true
	}
	items, diags := hcl.ExprList(list.Expr)
	for _, item := range items {
		text, ok := item.(*hclsyntax.TemplateExpr)
		if !ok || !text.IsStringLiteral() {
			return nil, false
		}
		value, _ := text.Value(nil)
		all = append(all, value.AsString())
	}
	return all, !diags.HasErrors()
}

// Releases returns what the lock file selects, in order of provider.
func (l Lock) Releases() []Release {
	return slices.SortedFunc(maps.Keys(l), func(a, b Release) int { return strings.Compare(a.Provider, b.Provider) })
}

// Pins returns the version of each provider.
func (l Lock) Pins() schemacache.Pins {
	pins := schemacache.Pins{}
	for r := range l {
		pins[r.Provider] = r.Version
	}
	return pins
}
