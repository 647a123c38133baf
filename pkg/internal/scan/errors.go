package scan

import (
	"bytes"
	"fmt"

	"github.com/statemill/statemill/pkg/internal/refusal"
)

func (d *document) line(at int) int { return 1 + bytes.Count(d.text[:at], []byte("\n")) }

func (d *document) pastLimit(at int, problem string) int {
	d.err = refusal.New(refusal.Limit, "line %d: %s", d.line(at), problem)
	return failed
}

// otherFiles identifies common files that are not JSON by their first bytes.
var otherFiles = [...]struct{ start, is string }{
	{"<", "HTML or XML, not JSON; it may be an error page from a failed download"},
	{"PK\x03\x04", "a zip archive, such as a saved plan, not JSON"},
	{"\x1f\x8b", "compressed with gzip, not JSON; unpack it first"},
	{"\x28\xb5\x2f\xfd", "compressed with zstd, not JSON; unpack it first"},
	{"\x00GITCRYPT", "encrypted by git-crypt, not JSON; unlock the repository first"},
	{"version https://git-lfs", "a Git LFS pointer, not JSON; run `git lfs pull`"},
	{"tfstate", "in the binary format of Terraform 0.1, not JSON"},
	{"{\x00", "UTF-16 with no byte-order mark, not JSON; save it as UTF-8"},
	{"\x00{", "UTF-16 with no byte-order mark, not JSON; save it as UTF-8"},
}

// unexpected records a syntax error with its likely cause. It quotes no input, which may be secret.
func (d *document) unexpected(at int) int {
	d.err = refusal.New(refusal.Invalid, "%s", d.diagnose(at))
	return failed
}

func (d *document) diagnose(at int) string {
	rest, before := d.text[at:], bytes.TrimSpace(d.text[:at])
	switch {
	// An interrupted download into a preallocated file ends in zero bytes.
	case len(bytes.Trim(rest, " \t\r\n\x00")) == 0:
		return fmt.Sprintf("unexpected end of JSON after %d bytes: the file is truncated; download or copy it again", at)
	case bytes.HasPrefix(rest, []byte(conflictMarker)):
		return fmt.Sprintf("line %d: the file has a merge conflict; keep one side of it whole", d.line(at))
	}
	for _, other := range otherFiles {
		if bytes.HasPrefix(bytes.TrimSpace(d.text), []byte(other.start)) {
			return "the file is " + other.is
		}
	}
	cause := ""
	switch {
	case bytes.HasPrefix(rest, []byte("//")) || bytes.HasPrefix(rest, []byte("/*")) || rest[0] == '#':
		cause = ", which has no comments"
	case len(d.tokens) == 0:
		return fmt.Sprintf("line %d: the file does not start with JSON", d.line(at))
	case (rest[0] == '}' || rest[0] == ']') && bytes.HasSuffix(before, []byte(",")):
		cause = ", which has no comma before a closing bracket"
	}
	return fmt.Sprintf("line %d (offset %d): the file is not valid JSON%s", d.line(at), at, cause)
}

const conflictMarker = "<<<<<<<"

// checkEnd refuses any text that follows the top-level value.
func (d *document) checkEnd(at int) {
	if bytes.HasPrefix(d.text[at:], []byte(conflictMarker)) {
		d.unexpected(at)
	} else if at < len(d.text) {
		d.err = refusal.New(refusal.Invalid, "line %d (offset %d): there is more text after the JSON ends; remove what was appended", d.line(at), at)
	}
}
