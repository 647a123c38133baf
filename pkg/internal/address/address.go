// Package address reads and writes the addresses in a state: of modules, resources, checks and providers.
package address

import (
	"cmp"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// KeyKind says how a module or resource is repeated. Instances sort in this order.
type KeyKind uint8

// The kinds of key.
const (
	NoKey KeyKind = iota
	IntKey
	StringKey
)

// Key is an instance key, from count or for_each.
type Key struct {
	Kind   KeyKind
	Int    int64
	String string
}

// Compare orders keys as Terraform lists instances.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Kind, other.Kind), cmp.Compare(k.Int, other.Int), strings.Compare(k.String, other.String))
}

// Append writes the key in brackets, with a string quoted as HCL. It writes nothing for NoKey.
func (k Key) Append(out []byte) []byte {
	switch k.Kind {
	case IntKey:
		return append(strconv.AppendInt(append(out, '['), k.Int, 10), ']')
	case StringKey:
		return append(appendHCL(append(out, `["`...), k.String), `"]`...)
	default:
		return out
	}
}

func appendHCL(out []byte, text string) []byte {
	for i, r := range text {
		switch short := strings.IndexRune("\n\r\t\"\\", r); {
		case short >= 0:
			out = append(out, '\\', `nrt"\`[short])
		case (r == '$' || r == '%') && strings.HasPrefix(text[i+1:], "{"):
			out = append(out, byte(r), byte(r))
		case unicode.IsPrint(r):
			out = utf8.AppendRune(out, r)
		case r <= 0xFFFF:
			out = fmt.Appendf(out, `\u%04x`, r)
		default:
			out = fmt.Appendf(out, `\U%08x`, r)
		}
	}
	return out
}

// Step is one name in an address, with the key that follows it.
type Step struct {
	Name string
	Key  Key
}

// Path is an address, split at its dots.
type Path []Step

// Parse reads an address such as module.a["k"].aws_vpc.main[0].
func Parse(text string) (Path, bool) {
	// HCL's parser takes several microseconds, which is as long as rendering an instance.
	if path, ok := parseSimple(text); ok {
		return path, true
	}
	return parseHCL(text)
}

// parseSimple reads ASCII addresses with no space, escape or template. It reports false for any other.
func parseSimple(text string) (Path, bool) {
	path := make(Path, 0, min(strings.Count(text, ".")+1, 16))
	for {
		size := 0
		for size < len(text) && isNameByte(text[size], size == 0) {
			size++
		}
		step, ok := Step{Name: text[:size]}, size > 0
		text = text[size:]
		if ok && strings.HasPrefix(text, "[") {
			key, rest, closed := strings.Cut(text[1:], "]")
			step.Key, ok = parseSimpleKey(key)
			text, ok = rest, ok && closed
		}
		path = append(path, step)
		if !ok || text == "" || text[0] != '.' {
			return path, ok && text == ""
		}
		text = text[1:]
	}
}

func isNameByte(c byte, first bool) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_' || !first && (c == '-' || '0' <= c && c <= '9')
}

func parseSimpleKey(text string) (Key, bool) {
	if len(text) < 2 || text[0] != '"' || text[len(text)-1] != '"' {
		n, err := strconv.ParseUint(text, 10, 63)
		return Key{Kind: IntKey, Int: int64(n)}, err == nil
	}
	text = text[1 : len(text)-1]
	special := func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' || r == '{' }
	return Key{Kind: StringKey, String: text}, !strings.ContainsFunc(text, special)
}

// maxHCL bounds the text given to HCL's parser, which takes quadratic time over a long number.
const maxHCL = 1 << 16

func parseHCL(text string) (Path, bool) {
	if len(text) > maxHCL {
		return nil, false
	}
	traversal, diags := hclsyntax.ParseTraversalAbs([]byte(text), "", hcl.InitialPos)
	if diags.HasErrors() {
		return nil, false
	}
	var path Path
	for _, part := range traversal {
		switch part := part.(type) {
		case hcl.TraverseRoot:
			path = append(path, Step{Name: part.Name})
		case hcl.TraverseAttr:
			path = append(path, Step{Name: part.Name})
		case hcl.TraverseIndex:
			last := &path[len(path)-1]
			key, ok := keyOf(part.Key)
			if !ok || last.Key.Kind != NoKey {
				return nil, false
			}
			last.Key = key
		}
	}
	return path, true
}

func keyOf(v cty.Value) (Key, bool) {
	if v.Type() == cty.String {
		return Key{Kind: StringKey, String: v.AsString()}, true
	}
	n, accuracy := v.AsBigFloat().Int64()
	return Key{Kind: IntKey, Int: n}, accuracy == big.Exact && v.AsBigFloat().IsInt()
}

// String writes the address as Terraform does.
func (p Path) String() string {
	out := make([]byte, 0, 128)
	for i, step := range p {
		if i > 0 {
			out = append(out, '.')
		}
		out = step.Key.Append(append(out, step.Name...))
	}
	return string(out)
}

// CutModule splits an address into its module, with two steps for each level, and the rest.
func (p Path) CutModule() (module, rest Path) {
	n := 0
	for n+1 < len(p) && p[n] == (Step{Name: "module"}) {
		n += 2
	}
	return p[:n], p[n:]
}

// Resource reads the part of a resource's address after its module.
func (p Path) Resource() (mode, typeName string, name Step, ok bool) {
	mode = "managed"
	if len(p) == 3 && p[0].Key.Kind == NoKey {
		switch p[0].Name {
		case "data", "ephemeral", "list":
			mode, p = p[0].Name, p[1:]
		case "resource":
			p = p[1:]
		}
	}
	if len(p) != 2 || p[0].Key.Kind != NoKey {
		return "", "", Step{}, false
	}
	return mode, p[0].Name, p[1], true
}

// Dependency returns an address as depends_on shows it, without the keys of its modules. Text that
// is not a resource's address is returned unchanged, although Terraform would refuse the whole state.
func Dependency(text string) string {
	path, ok := Parse(text)
	module, rest := path.CutModule()
	mode, _, _, isResource := rest.Resource()
	if !ok || !isResource {
		return text
	}
	for i := range module {
		module[i].Key = Key{}
	}
	if mode == "managed" {
		rest = rest[len(rest)-2:]
	}
	return append(module, rest...).String()
}
