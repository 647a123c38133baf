package secrets

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// The names that say that a value is a secret. docs/reference/redaction.md repeats them, and a test compares the two.
// Case, punctuation and digits do not count, so DB_PASSWORD_2, PGPASSWORD and clientSecret all match.
var (
	secretEndings = []string{"password", "passwd", "passphrase", "secret", "token", "credentials", "apikey", "accesskey", "secretkey", "privatekey"}
	// secretWords match only as a whole last word, so that "bypass" does not.
	secretWords = []string{"pass", "pwd"}
	// referenceParts are in the names under which Helm charts say which Kubernetes secret to use.
	referenceParts = []string{"existing", "pullsecret"}
)

// maxName is how much of the end of a name is read.
const maxName = 128

// Name is what a key, or the name in a name/value pair, says about its value.
type Name uint8

// The kinds of name.
const (
	OrdinaryName Name = iota
	// NameOfSecret is such as DB_PASSWORD.
	NameOfSecret
	// NameOfSecretOrItsName ends in "secret". Such a key often holds only the name of a stored secret.
	NameOfSecretOrItsName
)

// Classify reads a name.
func Classify[T string | []byte](name T) Name {
	name = name[max(0, len(name)-maxName):]
	end := len(name)
	for end > 0 && !isLetter(name[end-1]) {
		end--
	}
	// Most names can be told by their last letter.
	if end == 0 || !strings.ContainsRune("detnsy", rune(name[end-1]|0x20)) {
		return OrdinaryName
	}
	var buffer [maxName]byte
	letters, lastWord := buffer[:0], 0
	for i := range end {
		if !isLetter(name[i]) {
			continue
		}
		if i > 0 && (!isLetter(name[i-1]) || name[i] < 'a' && name[i-1] >= 'a') {
			lastWord = len(letters)
		}
		letters = append(letters, name[i]|0x20)
	}
	endsIn := func(ending string) bool { return string(letters[max(0, len(letters)-len(ending)):]) == ending }
	isLastWord := func(word string) bool { return string(letters[lastWord:]) == word }
	switch {
	case !slices.ContainsFunc(secretEndings, endsIn) && !slices.ContainsFunc(secretWords, isLastWord):
		return OrdinaryName
	case slices.ContainsFunc(referenceParts, func(part string) bool { return strings.Contains(string(letters), part) }):
		return OrdinaryName
	case endsIn("secret") || endsIn("credentials"):
		return NameOfSecretOrItsName
	default:
		return NameOfSecret
	}
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

// notSecret matches a value that is a switch, a placeholder, or says where the secret is.
var notSecret = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:(?i:true|false|yes|no|on|off|null|none|~|0|1|\*+)$` +
		`|arn:\S+$|/[a-z0-9_./-]+$|projects/\S+/secrets/\S+$|@Microsoft\.KeyVault\(` +
		`|\$\{[^}]*}$|\$\([a-zA-Z_/]+(?:[ )]|$)|\$[A-Z_][A-Z0-9_]*$|\$[a-z_]+$|\{\{(?:.*}})?$|<[a-zA-Z_ -]+>$|` + "`[a-z]+(?: |$))")
})

// Hides reports whether a value under this name is a secret.
func (n Name) Hides(value []byte) bool {
	return n != OrdinaryName && len(value) > 0 && (len(value) > maxCompared || !notSecret().Match(value))
}

// Spreads reports whether a value that the name hides is also looked for elsewhere. One such as
// "db-login" under "authSecret" is not, because it is most likely the name of another resource.
func (n Name) Spreads(value []byte) bool {
	return n == NameOfSecret || strings.ContainsFunc(string(value), func(r rune) bool { return !unicode.IsLower(r) && !strings.ContainsRune("-_./", r) })
}

// PairRole is what a key means in a pair such as {"name": "DB_PASSWORD", "value": "…"}.
type PairRole uint8

// The roles.
const (
	NotInPair PairRole = iota
	PairName
	PairValue
)

// RoleInPair reads a key.
func RoleInPair[T string | []byte](key T) PairRole {
	switch string(key) {
	case "name", "Name", "key", "Key":
		return PairName
	case "value", "Value":
		return PairValue
	default:
		return NotInPair
	}
}
