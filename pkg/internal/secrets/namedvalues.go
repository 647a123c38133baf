package secrets

import (
	"bytes"
	"regexp"
	"sync"
	"unicode"
)

// These patterns run only on a value that is under a secret's name.
var (
	// notSecret matches a value that is a switch, a placeholder, or says where the secret is.
	notSecret = lazyPattern(`^(?:(?i:true|false|yes|no|on|off|null|none|enabled|disabled|required|optional|~|0|1|\*+)$` +
		`|arn:\S+$|/[a-z0-9_./-]+$|(?://[a-z.]+/)?projects/[^/\s]+/[a-zA-Z]+/\S+$|alias/\S+$|/subscriptions/\S+$` +
		`|https://[\w.-]+/(?:keys|secrets)/[\w/-]+$|@Microsoft\.KeyVault\(|ssh-(?:rsa|ed25519) |-----BEGIN (?:RSA |PGP )?PUBLIC KEY` +
		`|\$\{[^}]*}$|\$\([a-zA-Z_/]+(?:[ )]|$)|\$[A-Z_][A-Z0-9_]*$|\$[a-z_]+$|\{\{(?:.*}})?$|<[a-zA-Z_ -]+>$|` + "`[a-z]+(?: |$))")
	// setting matches a small number, a duration, a URL with no query, or an ID such as sg-0123abcd.
	setting = lazyPattern(`^(?:-?[0-9.]{1,5}[a-z]{0,2}|https?://[\w.:/-]+|[a-z]+-(?:[0-9a-f]{8}|[0-9a-f]{17}))$`)
	// keyID matches the ID of a managed key, or a constant such as AWS_OWNED_KMS_KEY.
	keyID = lazyPattern(`^(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|mrk-[0-9a-f]{32}|[A-Z]+(?:_[A-Z]+)+|[a-z]+/[\w/-]+)$`)
	// accessKeyID matches the public half of an AWS access key, which is also an object's ID.
	accessKeyID = lazyPattern(`^A[KS]IA[A-Z0-9]{16}$`)
	// resourceName matches lower-case words and numbers with something between them, or one word.
	resourceName = lazyPattern(`^(?:[a-z0-9]+(?:[-_./]+[a-z0-9]+)+|[a-z]+)$`)
)

func lazyPattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// Hides reports whether a value under this name is a secret.
func (n Name) Hides(value []byte) bool {
	switch {
	case n == OrdinaryName, len(value) == 0, n == NameOfSomeKey && !looksGenerated(value):
		return false
	case len(value) > maxCompared:
		return true
	case n == NameOfKeyOrItsID && keyID().Match(value), n <= NameOfSecretOrSetting && setting().Match(value):
		return false
	default:
		return !notSecret().Match(value)
	}
}

// Spreads reports whether a value that the name hides is also looked for elsewhere. One such as
// "db-login" under "authSecret" is not, because it is most likely the name of another resource.
func (n Name) Spreads(value []byte) bool {
	switch {
	case n <= NameOfSomeKey, accessKeyID().Match(value):
		return false
	case n == NameOfSecret:
		return true
	case n == NameOfSecretOrItsName:
		return bytes.ContainsFunc(value, func(r rune) bool { return !unicode.IsLower(r) && r != '-' && r != '_' && r != '.' && r != '/' })
	default:
		return !resourceName().Match(value)
	}
}

// looksGenerated reports whether a value could be random bytes in hexadecimal or base64, perhaps after a prefix.
func looksGenerated(value []byte) bool {
	const minGenerated, minRun = 16, 20
	var lower, upper, digit, longRun bool
	run := 0
	for _, c := range value {
		run++
		switch {
		case isLower(c):
			lower = true
		case isLetter(c):
			upper = true
		case '0' <= c && c <= '9':
			digit = true
		case c == '+' || c == '/' || c == '=' || c == '_' || c == '-':
			run = 0
		default:
			return false
		}
		longRun = longRun || run >= minRun
	}
	return len(value) >= minGenerated && digit && (lower && upper || longRun)
}
