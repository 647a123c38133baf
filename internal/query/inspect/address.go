package inspect

import "strings"

const modulePrefix = "module."

// ModuleOf returns the module in an instance's address, which is empty for the root module.
func ModuleOf(address string) string {
	end := 0
	for strings.HasPrefix(address[end:], modulePrefix) {
		name := strings.IndexAny(address[end+len(modulePrefix):], ".[")
		next := end + len(modulePrefix) + name
		if next += keyLength(address[next:]); name <= 0 || !strings.HasPrefix(address[next:], ".") {
			break
		}
		end = next + 1
	}
	return address[:max(end-1, 0)]
}

// WithoutKeys returns an address as the configuration has it, which is how a state names dependencies.
func WithoutKeys(address string) string {
	var plain strings.Builder
	for at := strings.IndexByte(address, '['); at >= 0; at = strings.IndexByte(address, '[') {
		plain.WriteString(address[:at])
		address = address[at+keyLength(address[at:]):]
	}
	return plain.String() + address
}

// keyLength measures the key at the start of a text, such as [0] or ["a"]. It is 0 if there is none.
func keyLength(text string) int {
	if !strings.HasPrefix(text, "[") {
		return 0
	}
	for at, quoted := 1, false; at < len(text); at++ {
		switch {
		case text[at] == '"':
			quoted = !quoted
		case text[at] == '\\' && quoted:
			at++
		case text[at] == ']' && !quoted:
			return at + 1
		}
	}
	return len(text)
}
