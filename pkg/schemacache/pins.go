package schemacache

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/statemill/statemill/pkg/internal/address"
)

// Pins maps a fully qualified provider address to a version.
type Pins map[string]string

const (
	// maxVersionLength keeps a version usable as part of a file name.
	maxVersionLength = 64
	// maxLockFile is room for about 700 providers.
	maxLockFile  = 1 << 20
	giveLockFile = "give the .terraform.lock.hcl that `terraform init` writes"
)

// invalidError is a message that matches ErrInvalid.
type invalidError string

func (e invalidError) Error() string        { return string(e) }
func (e invalidError) Is(target error) bool { return target == ErrInvalid }

func invalid(format string, args ...any) error { return invalidError(fmt.Sprintf(format, args...)) }

// Normalize checks the pins and returns them with full addresses and plain versions. It accepts
// short addresses, such as hashicorp/aws and aws. Its errors match ErrInvalid.
func (p Pins) Normalize() (Pins, error) {
	out := make(Pins, len(p))
	for _, given := range slices.Sorted(maps.Keys(p)) {
		if err := out.add(given, p[given]); err != nil {
			return nil, err
		}
	}
	return out, nil
}

func (p Pins) add(givenAddress, givenVersion string) error {
	provider, ok := address.Source(strings.TrimSpace(givenAddress))
	if !ok {
		return invalid("%q is not a provider address such as hashicorp/aws", givenAddress)
	}
	parsed, err := version.NewSemver(strings.TrimSpace(givenVersion))
	if err != nil || len(givenVersion) > maxVersionLength {
		return invalid("%s: %q is not one version, such as 6.46.0", provider, givenVersion)
	}
	if other, ok := p[provider]; ok && other != parsed.String() {
		return invalid("%s is pinned to both %s and %s", provider, other, parsed)
	}
	p[provider] = parsed.String()
	return nil
}

// ParseLockFile reads the versions in a .terraform.lock.hcl. Its errors match ErrInvalid.
func ParseLockFile(data []byte) (Pins, error) {
	if len(data) > maxLockFile {
		return nil, invalid("the lock file is past the limit of 1 MiB")
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, invalid("the lock file is not text: %v", err)
	}
	// HCL does not end a line at a lone CR, so the opening comment would hide every provider.
	data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	if before, _, found := bytes.Cut(append([]byte("\n"), data...), []byte("\n<<<<<<<")); found {
		return nil, invalid("line %d of the lock file: there is a merge conflict; keep one side of it", bytes.Count(before, []byte("\n"))+1)
	}
	if tooIntricate(data) {
		return nil, invalid("the file has nested or computed values, so it is not a lock file; %s", giveLockFile)
	}
	file, diags := hclsyntax.ParseConfig(data, "", hcl.InitialPos)
	if diags.HasErrors() {
		return nil, lockFileError(diags)
	}
	// Blocks of other kinds are left for the release that understands them.
	content, _, diags := file.Body.PartialContent(&hcl.BodySchema{
		Blocks: []hcl.BlockHeaderSchema{{Type: "provider", LabelNames: []string{"address"}}},
	})
	if diags.HasErrors() {
		return nil, lockFileError(diags)
	}
	if body := file.Body.(*hclsyntax.Body); len(content.Blocks) == 0 && len(body.Blocks)+len(body.Attributes) > 0 {
		return nil, invalid("the file locks no provider; %s", giveLockFile)
	}
	pins := Pins{}
	for _, block := range content.Blocks {
		body, _, diags := block.Body.PartialContent(&hcl.BodySchema{
			Attributes: []hcl.AttributeSchema{{Name: "version", Required: true}},
		})
		if diags.HasErrors() {
			return nil, lockFileError(diags)
		}
		// Evaluating anything but a literal would let a short file ask for endless work.
		text, ok := body.Attributes["version"].Expr.(*hclsyntax.TemplateExpr)
		value := cty.NilVal
		if ok && text.IsStringLiteral() {
			value, _ = text.Value(nil)
		}
		if value == cty.NilVal {
			return nil, invalid("line %d of the lock file: the version must be a quoted string", block.DefRange.Start.Line)
		}
		if err := pins.add(block.Labels[0], value.AsString()); err != nil {
			return nil, fmt.Errorf("line %d of the lock file: %w", block.DefRange.Start.Line, err)
		}
	}
	return pins, nil
}

// lockFileError leaves out a diagnostic's detail, which quotes a file that may be state given by mistake.
func lockFileError(diags hcl.Diagnostics) error {
	line := 1
	if diags[0].Subject != nil {
		line = diags[0].Subject.Start.Line
	}
	return invalid("line %d of the lock file: %s; %s", line, strings.ToLower(diags[0].Summary), giveLockFile)
}

// tooIntricate guards HCL's parser, which recurses with no limit on brackets and operators, and
// would overflow the stack. A lock file has two pairs of brackets for each provider.
func tooIntricate(data []byte) bool {
	const most = 10_000
	if len(data) <= most {
		return false
	}
	tokens, _ := hclsyntax.LexConfig(data, "", hcl.InitialPos)
	count := 0
	for _, token := range tokens {
		switch token.Type {
		case hclsyntax.TokenOQuote, hclsyntax.TokenQuotedLit, hclsyntax.TokenCQuote, hclsyntax.TokenComma,
			hclsyntax.TokenNewline, hclsyntax.TokenComment, hclsyntax.TokenIdent, hclsyntax.TokenEqual:
		default:
			count++
		}
	}
	return count > most
}
