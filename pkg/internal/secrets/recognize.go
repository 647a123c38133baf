package secrets

import (
	"bytes"
	"strings"
)

// minAssignment is the length of the shortest text that can hold a secret, which is "pwd=x".
const minAssignment = 5

// recognize calls found, until it returns false, for each secret in a text that anyone would recognise.
// The secret is nil if it is not to be looked for elsewhere. Under KeyID it is the ID, which is not either.
// With onlySpreading, it may pass over such secrets.
func recognize(f form, onlySpreading bool, found func(Rule, []byte) bool) {
	// A copy of a private key has the same first line, so there is nothing else to look for.
	if hasPrivateKey(f.text) && !found(PrivateKey, nil) {
		return
	}
	hasSyntax := f.has&syntax != 0
	if f.has&separator != 0 && (hasSyntax && !findManifests(f.text, found) || !findAssigned(f.text, found)) {
		return
	}
	if (hasSyntax || !onlySpreading && len(f.text) >= minToken) && !findMarked(f.text, found) {
		return
	}
	if hasSyntax {
		findArguments(f.text, found)
	}
}

// findAssigned looks around each colon and equals sign, and parses nothing. So it reads JSON, YAML, HCL, shell
// scripts and query strings alike, and also one of them that is cut short or inside another.
// It returns false once found has.
func findAssigned(text []byte, found func(Rule, []byte) bool) bool {
	var pair pairReader
	for at, c := range text {
		if classes[c]&separator == 0 {
			continue
		}
		if password := urlPassword(text[at:]); NameOfSecret.Hides(password) && !found(URLPassword, password) {
			return false
		}
		if token := urlToken(text, at); token != nil && !found(SecretURL, token) {
			return false
		}
		a, ok := assignmentAt(text, at)
		if !ok {
			continue
		}
		if c == '=' {
			if rule, secret := parameterSecret(text, at, a); len(secret) > 0 && !found(rule, ifSpreads(secret)) {
				return false
			}
		}
		name, value := pair.read(a)
		if !name.Hides(value) {
			continue
		}
		if !name.Spreads(value) {
			value = nil
		}
		if !found(SecretName, value) {
			return false
		}
	}
	return true
}

func hasPrivateKey(text []byte) bool {
	// Dashes are common, so a rare letter of the label is much quicker to look for.
	if bytes.IndexByte(text, 'V') < 0 {
		return false
	}
	for {
		_, label, found := bytes.Cut(text, []byte("-----BEGIN"))
		if !found {
			return false
		}
		text = label
		label, _, _ = bytes.Cut(label[:min(len(label), maxName)], []byte("--"))
		if bytes.Contains(label, []byte("PRIVATE")) {
			return true
		}
	}
}

// urlPassword returns the password in a text that starts with "://user:password@". The password may
// have characters that should have been encoded.
func urlPassword(text []byte) []byte {
	rest, isURL := bytes.CutPrefix(text, []byte("://"))
	if !isURL {
		return nil
	}
	rest = before(rest[:min(len(rest), maxCompared)], " \t\r\n\"")
	user, rest, _ := bytes.Cut(rest, []byte(":"))
	at := bytes.IndexByte(rest, '@')
	if at < 0 || bytes.ContainsAny(user, "/?#[") {
		return nil
	}
	// Digits and then a path, or another host, are a port.
	if afterDigits := bytes.TrimLeft(rest, "0123456789"); len(afterDigits) < len(rest) && strings.IndexByte("/?#,;", afterDigits[0]) >= 0 {
		return nil
	}
	return rest[:at+bytes.LastIndexByte(before(rest[at:], "/?,;"), '@')]
}

// before returns text up to the first of some characters.
func before(text []byte, characters string) []byte {
	if at := bytes.IndexAny(text, characters); at >= 0 {
		return text[:at]
	}
	return text
}

// assignment is key=value, "key": value, or key: value at the start of a line.
type assignment struct {
	key []byte
	// rest is the text after the separator, and ends has the characters that end a value with no quotes.
	rest []byte
	ends string
	// first is set for the first member of an object or of a list's item.
	first bool
}

func assignmentAt(text []byte, at int) (a assignment, ok bool) {
	const quotes, space = `"'`, " \t\r\n"
	// This skips the colons of ARNs, URLs and times, which are most.
	if at == 0 || at == len(text)-1 || text[at] == ':' && text[at+1] != ' ' && text[at-1] != '"' && text[at-1] != '\'' && text[at-1] != ' ' {
		return a, false
	}
	head := bytes.TrimRight(text[max(0, at-2*maxName):at], " ")
	bare := bytes.TrimRight(head, quotes)
	start := len(bare)
	for start > 0 && (isLetter(bare[start-1]) || strings.IndexByte("0123456789_.-", bare[start-1]) >= 0) {
		start--
	}
	a.key, a.rest = bare[start:], text[at+1:min(len(text), at+maxName+maxCompared)]
	lead := bytes.TrimRight(bare[:start], quotes+" \t")
	last := bytes.TrimRight(lead, space)
	a.first = len(last) == 0 || last[len(last)-1] == '{' || last[len(last)-1] == '-'
	switch {
	case text[at] == '=':
		a.ends = space + quotes + "&;"
		// With a space on only one side, the value is empty, and what follows is something else.
		return a, text[at+1] != '=' && (text[at+1] != ' ' || text[at-1] == ' ' || text[at-1] == '"')
	case len(bare) < len(head) || bytes.HasSuffix(lead, []byte("{")) || bytes.HasSuffix(lead, []byte(",")):
		a.ends = ",}]\r\n"
		return a, true
	default:
		// Within a line, this would be prose.
		a.ends = "\r\n"
		return a, a.first || len(last) < len(lead)
	}
}

// value returns nil for an object, and the first element of a list.
func (a assignment) value() []byte {
	rest := bytes.TrimLeft(a.rest, " \t")
	if inList := bytes.TrimLeft(rest, "[ \t\r\n"); len(inList) > 0 && (inList[0] == '"' || inList[0] == '\'') && rest[0] == '[' {
		rest = inList
	}
	if len(rest) == 0 || rest[0] == '{' || rest[0] == '[' {
		return nil
	}
	switch rest[0] {
	case '"':
		end := 1
		for ; end < len(rest) && rest[end] != '"'; end++ {
			if rest[end] == '\\' {
				end++
			}
		}
		return appendUnescaped(nil, rest[1:min(end, len(rest))])
	case '\'':
		return before(rest[1:], "'")
	case '\\':
		return nil // The quote is escaped, so a later form of the text has the value.
	}
	// In YAML, these start a value that is on the following lines.
	if header, block, found := bytes.Cut(rest, []byte("\n")); found && len(header) > 0 && len(header) <= 3 && (header[0] == '|' || header[0] == '>') {
		rest = bytes.TrimLeft(block, " \t")
	}
	value, _, _ := bytes.Cut(before(rest, a.ends), []byte(" #"))
	return bytes.TrimRight(value, " \t")
}

// pairReader follows the assignments of a text, to join the two halves of a name/value pair.
type pairReader struct {
	name     Name
	value    assignment
	hasValue bool
	// parent is set after a secret's name whose value is an object, as in {"password": {"value": "…"}}.
	parent Name
}

// read returns the next assignment's value, and what its name says about it.
func (p *pairReader) read(a assignment) (Name, []byte) {
	if a.first {
		*p = pairReader{name: p.parent}
	}
	p.parent = OrdinaryName
	switch RoleInPair(a.key) {
	case PairName:
		p.name = max(p.name, Classify(a.value()))
	case PairValue:
		p.value, p.hasValue = a, true
	default:
		name := Classify(a.key)
		if name == OrdinaryName {
			return OrdinaryName, nil
		}
		if bytes.HasPrefix(bytes.TrimLeft(a.rest, " "), []byte("{")) {
			p.parent = name
		}
		return name, a.value()
	}
	if p.name == OrdinaryName || !p.hasValue {
		return OrdinaryName, nil
	}
	name, value := p.name, p.value.value()
	*p = pairReader{}
	return name, value
}
