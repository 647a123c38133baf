package schemacache

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxLockFile is enough for about 700 providers.
	maxLockFile  = 1 << 20
	giveLockFile = "give the .terraform.lock.hcl that `terraform init` writes"
)

// LockFile is what a .terraform.lock.hcl says.
type LockFile struct {
	Pins Pins
	// Hashes has, for each provider in Pins, the hashes that its packages may have.
	Hashes map[string][]string
}

// ParseLockFile reads a .terraform.lock.hcl. Its errors match ErrInvalid.
func ParseLockFile(data []byte) (LockFile, error) {
	if len(data) > maxLockFile {
		return LockFile{}, invalid("the lock file is past the limit of 1 MiB")
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return LockFile{}, invalid("the lock file is not text: %v", err)
	}
	// HCL does not end a line at a lone CR, so the opening comment would hide every provider.
	data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	if before, _, found := bytes.Cut(append([]byte("\n"), data...), []byte("\n<<<<<<<")); found {
		return LockFile{}, invalid("line %d of the lock file: there is a merge conflict; keep one side of it", bytes.Count(before, []byte("\n"))+1)
	}
	if tooComplex(data) {
		return LockFile{}, invalid("the file has nested or computed values, so it is not a lock file; %s", giveLockFile)
	}
	file, diags := hclsyntax.ParseConfig(data, "", hcl.InitialPos)
	if diags.HasErrors() {
		return LockFile{}, lockFileError(diags)
	}
	// Blocks of other kinds are ignored, since a later Terraform may add some.
	content, _, diags := file.Body.PartialContent(&hcl.BodySchema{
		Blocks: []hcl.BlockHeaderSchema{{Type: "provider", LabelNames: []string{"address"}}},
	})
	if diags.HasErrors() {
		return LockFile{}, lockFileError(diags)
	}
	if body := file.Body.(*hclsyntax.Body); len(content.Blocks) == 0 && len(body.Blocks)+len(body.Attributes) > 0 {
		return LockFile{}, invalid("the file locks no provider; %s", giveLockFile)
	}
	lock := LockFile{Pins: Pins{}, Hashes: map[string][]string{}}
	for _, block := range content.Blocks {
		if err := lock.add(block); err != nil {
			return LockFile{}, err
		}
	}
	return lock, nil
}

func (l LockFile) add(block *hcl.Block) error {
	line := block.DefRange.Start.Line
	body, _, diags := block.Body.PartialContent(&hcl.BodySchema{
		Attributes: []hcl.AttributeSchema{{Name: "version", Required: true}, {Name: "hashes"}},
	})
	if diags.HasErrors() {
		return lockFileError(diags)
	}
	version, ok := literal(body.Attributes["version"].Expr)
	if !ok {
		return invalid("line %d of the lock file: the version must be a quoted string", line)
	}
	hashes, ok := literals(body.Attributes["hashes"])
	if !ok {
		return invalid("line %d of the lock file: the hashes must be a list of quoted strings", line)
	}
	provider, err := l.Pins.add(block.Labels[0], version)
	if err != nil {
		return fmt.Errorf("line %d of the lock file: %w", line, err)
	}
	l.Hashes[provider] = append(l.Hashes[provider], hashes...)
	return nil
}

// literal accepts only a quoted string. Evaluating anything else would let a short file ask for endless work.
func literal(expression hcl.Expression) (string, bool) {
	text, ok := expression.(*hclsyntax.TemplateExpr)
	if !ok || !text.IsStringLiteral() {
		return "", false
	}
	value, _ := text.Value(nil)
	return value.AsString(), true
}

func literals(list *hcl.Attribute) (all []string, ok bool) {
	if list == nil {
		return nil, true
	}
	items, diags := hcl.ExprList(list.Expr)
	for _, item := range items {
		text, ok := literal(item)
		if !ok {
			return nil, false
		}
		all = append(all, text)
	}
	return all, !diags.HasErrors()
}

// lockFileError leaves out a diagnostic's detail, which quotes a file that may be state given by mistake.
func lockFileError(diags hcl.Diagnostics) error {
	line := 1
	if diags[0].Subject != nil {
		line = diags[0].Subject.Start.Line
	}
	return invalid("line %d of the lock file: %s; %s", line, strings.ToLower(diags[0].Summary), giveLockFile)
}

// tooComplex guards HCL's parser, which recurses with no limit on brackets and operators, and
// would overflow the stack. A lock file has two pairs of brackets for each provider.
func tooComplex(data []byte) bool {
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
