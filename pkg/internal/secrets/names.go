package secrets

import (
	"bytes"
	"slices"
	"strings"
)

// The words of names. docs/reference/redaction.md repeats those that hide a value, and a test compares the two.
// Case, punctuation and digits do not count, so DB_PASSWORD_2, PGPASSWORD and clientSecret all match.
var (
	secretEndings = strings.Fields("password passwords passwd passphrase secret token credential credentials apikey apikeys accesskey secretkey privatekey")
	// secretWords match only as a whole word, so that "bypass" does not.
	secretWords = strings.Fields("pass pwd pw psk creds salt pepper")
	// secretKeyKinds make a key a secret when they come just before the word "key".
	secretKeyKinds = strings.Fields(`account activation admin aes app application auth authentication authorization cipher client
		cookie crypt decryption deploy encryption hmac insights instrumentation integration jwt licence license master pairing
		principal raw root sas service session shared signer signing subscription unseal webhook write`)
	// publicKeyKinds show that a key is a public one, a name or a field, wherever they come before the word "key".
	publicKeyKinds = wordSet(`attribute authorized body cache cmk dimension file foreign gpg group hash idempotency kms label managed map object
		parameter partition pgp project pub public publishable range response route row s search shard site sort state tag topology`)
	// variantWords say which of several secrets is meant, or how it is written. They leave a name as certain as it was.
	variantWords = wordSet(`b backup base current dev development encoded hex live new old plain plaintext previous primary prod production
		qa raw sandbox secondary stage staging string test text uat v value wo`)
	// describingWords show, after a secret's word, that the value only says something about the secret.
	describingWords = wordSet(`access action age algorithm algorithms alias allowed annotations arn arns at attempts attribute aud audience
		authentication backend bucket chars checksum class com command complexity config count created date days description dir directory
		domain domains driver duration email enable enabled encoding encryption endpoint engine env expiration expire expires expiry expression field file
		filename files fingerprint flow format generation group header headers host hours id identifier ids interval issuer kind kms label labels length
		lifetime limit link list location manager max md method methods min minutes mode mount name names namespace option options owner pair param
		parameter parameters path paths pattern period permissions policy port prefix project properties provider queue ref reference regex region
		required reset resource ring role rotation schedule scope scopes seconds selector settings sha size source spec state status storage store
		strategy suffix table template thumbprint time timeout timestamp topic ttl type types uri url urls usage username validity vault
		vendor version versions volume window`)
	// referenceParts are in the names under which Helm charts say which Kubernetes secret to use.
	referenceParts = []string{"existing", "pullsecret"}
)

func wordSet(text string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(text) {
		set[word] = true
	}
	return set
}

// maxName is how much of the end of a name is read.
const maxName = 128

// Name is what a name says about its value.
type Name uint8

// The kinds of name, from the least certain to the most.
const (
	OrdinaryName Name = iota
	// NameOfSomeKey is such as STRIPE_KEY or ROUTING_KEY. Only the value can tell whether it is a secret.
	NameOfSomeKey
	// NameOfKeyOrItsID is an attribute such as encryption_key, which mostly says which managed key to use.
	NameOfKeyOrItsID
	// NameOfSecretOrSetting has a secret's word and then an unknown one, as in TOKEN_GITHUB or TOKEN_LEEWAY.
	NameOfSecretOrSetting
	// NameOfSecretOrItsName is such as authSecret, which often holds only the name of a stored secret.
	NameOfSecretOrItsName
	// NameOfSecret is such as DB_PASSWORD.
	NameOfSecret
)

// Classify reads a name that a user chose: a map's key, an output's name, or a key in a document.
func Classify[T string | []byte](name T) Name {
	name = name[max(0, len(name)-maxName):]
	if !mayHaveSecretWord(name) {
		return OrdinaryName
	}
	var w words
	for i := range len(name) {
		if !isLetter(name[i]) {
			continue
		}
		// A word starts after anything but a letter, at the C of "aCb", and at the C of "ABCde".
		if i == 0 || !isLetter(name[i-1]) || !isLower(name[i]) && (isLower(name[i-1]) || i+2 < len(name) && isLower(name[i+1]) && isLower(name[i+2])) {
			w.count++
			w.bounds[w.count] = w.bounds[w.count-1]
		}
		w.letters[w.bounds[w.count]] = name[i] | 0x20
		w.bounds[w.count]++
	}
	return w.classify()
}

// mayHaveSecretWord rules out most names in one pass. It looks for a few letters of each word that words.judge knows.
func mayHaveSecretWord[T string | []byte](name T) bool {
	var last [3]byte
	for i := range len(name) {
		if !isLetter(name[i]) {
			continue
		}
		last = [3]byte{last[1], last[2], name[i] | 0x20}
		switch string(last[:]) {
		case "pas", "cre", "tok", "key", "psk", "sal", "pep":
			return true
		}
		if last[1] == 'p' && last[2] == 'w' {
			return true
		}
	}
	return false
}

func isLetter(c byte) bool { return isLower(c | 0x20) }

func isLower(c byte) bool { return 'a' <= c && c <= 'z' }

// words is a name's letters in lower case. Word i is letters[bounds[i]:bounds[i+1]].
type words struct {
	letters [maxName]byte
	bounds  [maxName + 1]uint8
	count   int
}

func (w *words) word(i int) []byte { return w.letters[w.bounds[i]:w.bounds[i+1]] }

// through returns the letters up to the end of a word.
func (w *words) through(i int) []byte { return w.letters[:w.bounds[i+1]] }

func endsInAny(letters []byte, endings ...string) bool {
	return slices.ContainsFunc(endings, func(ending string) bool { return string(letters[max(0, len(letters)-len(ending)):]) == ending })
}

// classify reads from the last word, because that says what the value is.
func (w *words) classify() (found Name) {
	if slices.ContainsFunc(referenceParts, func(part string) bool { return bytes.Contains(w.through(w.count-1), []byte(part)) }) {
		return OrdinaryName
	}
	limit := NameOfSecret
	for i := w.count - 1; i >= 0 && !describingWords[string(w.word(i))]; i-- {
		name := w.judge(i)
		switch {
		case name > NameOfSomeKey:
			return min(name, limit)
		case name == NameOfSomeKey && limit == NameOfSecret:
			found, limit = name, NameOfSecretOrSetting
		case !variantWords[string(w.word(i))]:
			limit = NameOfSecretOrSetting
		}
	}
	return found
}

// judge returns what the name would say if it ended with a word.
func (w *words) judge(i int) Name {
	letters, word := w.through(i), string(w.word(i))
	switch {
	case endsInAny(letters, "secret", "credential", "credentials"):
		return NameOfSecretOrItsName
	case endsInAny(letters, secretEndings...):
		return NameOfSecret
	case slices.Contains(secretWords, word) && (i > 0 || w.count == 1):
		return NameOfSecret // As the first of several words, these mean something else: pass_through, salt_master.
	case word == "tokens":
		return NameOfSomeKey
	case !endsInAny(letters, "key", "keys"):
		return OrdinaryName
	}
	kind := letters[:bytes.LastIndex(letters, []byte("key"))]
	isSecretKind := endsInAny(kind, secretKeyKinds...)
	for before := range i {
		// In PROJECT_SIGNING_KEY, the nearer word decides.
		other := string(w.word(before))
		if publicKeyKinds[other] && (!isSecretKind || other == "kms" || other == "public" || other == "managed") {
			return OrdinaryName
		}
	}
	switch {
	case isSecretKind:
		return NameOfSecretOrItsName
	case i > 0 && (word == "key" || word == "keys"):
		return NameOfSomeKey
	default:
		return OrdinaryName
	}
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
