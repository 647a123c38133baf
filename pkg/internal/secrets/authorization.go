package secrets

import (
	"bytes"
	"encoding/base64"
	"unicode"
	"unicode/utf8"
)

var authorizationMarkers = []marker{
	{"Authorization", Authorization, headerInText, true},
	{"authorization", Authorization, headerInText, true},
	{"AUTHORIZATION", Authorization, headerInText, true},
	{"Bearer ", Authorization, bearerToken, true},
	{"bearer ", Authorization, bearerToken, true},
	{"Basic ", Authorization, basicLogin, true},
	{`"auth"`, Authorization, registryLogin, true},
}

var (
	schemes     = []string{"Bearer", "Basic", "Token", "Digest", "Negotiate", "NTLM", "OAuth", "ApiKey", "Api-Key", "Api-Token", "Key", "Bot", "Splunk", "SSWS", "GenieKey"}
	constantSet = newCharset(upperCharacters + "_")
	letterSet   = newCharset(upperCharacters + lowerCharacters)
)

// IsAuthorization reports whether a name is such as Authorization, Proxy-Authorization or AUTH_HEADER.
func IsAuthorization[T string | []byte](name T) bool {
	// The letter that is fourth from the end rules out most names.
	n := len(name)
	return n >= len("authheader") && (name[n-4]|0x20 == 't' || name[n-4]|0x20 == 'a') && endsInAuthorization(name)
}

func endsInAuthorization[T string | []byte](name T) bool {
	endsIn := func(ending string) bool {
		if len(name) < len(ending) {
			return false
		}
		for i := 1; i <= len(ending); i++ {
			if name[len(name)-i]|0x20 != ending[len(ending)-i]|0x20 {
				return false
			}
		}
		return true
	}
	return endsIn("authorization") || endsIn("authorization_header") || endsIn("auth_header") || endsIn("authheader")
}

// IsHeaderValue reports whether a key holds the value in a pair that describes a header.
func IsHeaderValue(key []byte) bool {
	return isOneOf(key, "value", "values", "header_value", "headerValue")
}

// Credential returns the secret in the value of an Authorization header, or nil. Gateways use the
// same name for a setting such as AWS_IAM, and for a reference to a request's header.
func Credential(value []byte) []byte {
	value = bytes.Trim(value[:min(len(value), maxRead)], " '")
	first, rest, _ := bytes.Cut(value, []byte(" "))
	rest = bytes.TrimLeft(rest, " ")
	switch {
	case isOneOf(first, schemes...):
		if unlessPlaceholder(rest) == nil {
			return nil
		}
		return unlessPlaceholder(before(rest, " "))
	case len(rest) > 0:
		if second := before(rest, " "); dashedSet.allOf(first) && len(second) >= minLength && unlikeWords(second) {
			return unlessPlaceholder(second)
		}
		return nil
	case len(value) < minLength, value[0] == '/', value[0] == '$', constantSet.allOf(value), letterSet.allOf(value) && !unlikeWords(value),
		bytes.Contains(value, []byte("://")), bytes.Contains(value, []byte("request.")), hasPrefix(value, "context."), hasPrefix(value, "stageVariables."):
		return nil
	default:
		return unlessPlaceholder(value)
	}
}

// headerInText matches the header as a line, an assignment, a pair or the arguments of a directive.
func headerInText(text []byte, start, end int) []byte {
	const quotes, ends = `"'`, "\"'\\\r\n;&"
	rest := after(text, end)
	if len(rest) > 0 && (alnumSet[rest[0]] || rest[0] == '/') {
		return nil
	}
	if secret := Credential(valueBeforeName(text[max(0, start-maxRead):start])); secret != nil {
		return secret
	}
	rest = bytes.TrimLeft(rest, quotes+"] \t")
	if next := bytes.TrimLeft(rest, quotes+", \t\r\n"); IsHeaderValue(dashedSet.leading(next)) {
		rest = bytes.TrimLeft(next[len(dashedSet.leading(next)):], quotes+" ")
	}
	if hasPrefix(rest, ":") || hasPrefix(rest, "=") {
		// A colon with no space or quote beside it is part of an ARN or of an action's name.
		bare := hasPrefix(text[end:], ":") && len(rest) > 1 && rest[1] != ' '
		value := before(bytes.TrimLeft(rest[1:], quotes+">[ \t"), ends)
		if bare && !bytes.Contains(value, []byte(" ")) && (start == 0 || text[start-1] != '"' && text[start-1] != '\'') || hasPrefix(value, "{") {
			return nil
		}
		return Credential(value)
	}
	// With no separator this may be prose, such as "the Authorization token expires".
	value := before(bytes.TrimLeft(rest, quotes+", "), ends)
	if secret := Credential(value); isOneOf(before(value, " "), schemes...) && !isPlainName(secret) {
		return secret
	}
	return nil
}

// valueBeforeName returns the value of a pair, given a text that ends where the pair's name starts.
func valueBeforeName(head []byte) []byte {
	head = bytes.TrimRight(head, `"': =`)
	if !IsHeaderName(dashedSet.trailing(head)) {
		return nil
	}
	// The pair starts at a brace or at the dash of a list's item.
	head = head[max(0, bytes.LastIndexByte(head, '{'), bytes.LastIndex(head, []byte("- "))):]
	_, value, _ := bytes.Cut(head, []byte("alue"))
	return before(bytes.TrimLeft(value, `"': =`), "\"'\r\n")
}

// bearerToken matches the header's value under any name.
func bearerToken(text []byte, start, end int) []byte {
	const minSize = 12
	token := bearerSet.leading(text[end:])
	if !startsWord(text, start) || len(token) < minSize || !unlikeWords(token) {
		return nil
	}
	return token
}

// basicLogin matches the base64 of user:password.
func basicLogin(text []byte, _, end int) []byte {
	encoded := base64Set.leading(text[end:])
	login, err := base64.StdEncoding.AppendDecode(nil, encoded)
	if err != nil || len(encoded) < minLength || !utf8.Valid(login) || bytes.ContainsFunc(login, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
		return nil
	}
	user, password, _ := bytes.Cut(login, []byte(":"))
	switch {
	case len(user) == len(login):
		return nil
	case len(password) < minLength:
		return encoded
	default:
		return password
	}
}

// registryLogin matches the same login in Docker's configuration.
func registryLogin(text []byte, start, end int) []byte {
	rest := after(text, end)
	return basicLogin(text, start, end+len(rest)-len(bytes.TrimLeft(rest, `: "`)))
}

// IsHeaderName reports whether a key holds the name in a pair that describes a header.
func IsHeaderName(key []byte) bool {
	return isOneOf(key, "name", "key", "header", "field", "header_name", "headerName")
}
