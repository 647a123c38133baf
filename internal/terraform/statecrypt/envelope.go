// Package statecrypt decrypts state that OpenTofu encrypted with the key provider pbkdf2 and the method aes_gcm.
// A state that cannot be decrypted gives a *jsonstate.Error, which holds no passphrase and no value.
package statecrypt

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/statemill/statemill/pkg/jsonstate"
)

// The writer of a state chooses how its key is derived, so these limit the work that one state can cause.
const (
	maxProviders = 4
	// maxIterations is for all of a state's key providers together.
	maxIterations = 5_000_000
	maxMetaSize   = 64 << 10
	maxSaltSize   = 1024
)

const nonceSize, tagSize = 12, 16

// sampleSize is how much of a state is decrypted to tell whether a key is the right one.
const sampleSize = 32

func refuse(format string, args ...any) error {
	return &jsonstate.Error{Code: jsonstate.CodeEncrypted, Message: "the state is encrypted by OpenTofu, " + fmt.Sprintf(format, args...)}
}

func unmarshal(text []byte, into any) error {
	return json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), into, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

// identity is in both the envelope and the state. Only the state's is authenticated.
type identity struct {
	Serial  uint64 `json:"serial"`
	Lineage string `json:"lineage"`
}

// derivation is what the key provider pbkdf2 stores.
type derivation struct {
	Salt       []byte `json:"salt"`
	Iterations int    `json:"iterations"`
	Hash       string `json:"hash_function"`
	KeyLength  int    `json:"key_length"`
}

// Header is all that is needed to find a state's key. It is small, and does not refer to the state.
type Header struct {
	identity
	derivations []derivation
	// otherProvider describes a key provider that is not pbkdf2, if the state has one.
	otherProvider string
	// start is the nonce and the first bytes of the ciphertext.
	start []byte
}

// ignored is a member whose value is not kept.
type ignored struct{}

func (*ignored) UnmarshalJSONFrom(dec *jsontext.Decoder) error { return dec.SkipValue() }

// IsEncrypted reports whether a file is OpenTofu's encrypted state.
func IsEncrypted(raw []byte) bool {
	var fields struct {
		Data *ignored `json:"encrypted_data"`
	}
	return unmarshal(raw, &fields) == nil && fields.Data != nil
}

// ReadHeader returns the header of an encrypted state.
func ReadHeader(raw []byte) (Header, error) {
	h, _, err := parse(raw)
	return h, err
}

func parse(raw []byte) (h Header, sealed []byte, _ error) {
	var envelope struct {
		identity
		Meta    jsontext.Value `json:"meta"`
		Data    []byte         `json:"encrypted_data"`
		Version string         `json:"encryption_version"`
	}
	var meta map[string][]byte
	// The decoder's own error would quote the file.
	switch err := unmarshal(raw, &envelope); {
	case err == nil && envelope.Version != "v0":
		return h, nil, refuse("with another encryption_version than v0, which is the one that this release reads")
	case len(envelope.Meta) > maxMetaSize:
		return h, nil, refuse("and the data of its key providers is past the limit of %d KiB", maxMetaSize>>10)
	case err != nil, len(envelope.Data) < nonceSize+tagSize, unmarshal(envelope.Meta, &meta) != nil:
		return h, nil, refuse("but is damaged, or its method is not aes_gcm")
	}
	h.identity, sealed = envelope.identity, envelope.Data
	h.start = bytes.Clone(sealed[:min(nonceSize+sampleSize, len(sealed)-tagSize)])
	return h, sealed, h.readMeta(meta)
}

// providerName matches the name of an entry in meta, unless that has an alias.
var providerName = regexp.MustCompile(`^key_provider\.([a-z0-9_]{1,32})\.`)

func (h *Header) readMeta(meta map[string][]byte) error {
	iterations, otherLength := 0, 0
	for _, name := range slices.Sorted(maps.Keys(meta)) {
		var d derivation
		isPBKDF2 := unmarshal(meta[name], &d) == nil && len(d.Salt) > 0 && d.Iterations > 0
		switch kind := providerName.FindStringSubmatch(name); {
		case kind != nil && kind[1] != "pbkdf2":
			h.otherProvider = "the key provider " + kind[1]
		case kind != nil && !isPBKDF2:
			return refuse("but the data of its key provider is damaged")
		case !isPBKDF2:
			h.otherProvider = "a key provider that has an alias"
		case hashes[d.Hash] == nil:
			return refuse("with another hash_function than %s", strings.Join(slices.Sorted(maps.Keys(hashes)), " or "))
		case len(d.Salt) > maxSaltSize:
			return refuse("with a salt that is past the limit of %d bytes", maxSaltSize)
		case d.KeyLength != 16 && d.KeyLength != 24 && d.KeyLength != 32:
			otherLength = d.KeyLength
		case d.Iterations > maxIterations-iterations:
			return refuse("with more iterations than the limit of %d", maxIterations)
		default:
			h.derivations, iterations = append(h.derivations, d), iterations+d.Iterations
		}
	}
	switch {
	case len(h.derivations) > maxProviders:
		return refuse("with more pbkdf2 key providers than the limit of %d", maxProviders)
	case len(h.derivations) > 0:
		return nil
	case otherLength != 0:
		return refuse("with a key_length of %d, so its method is not aes_gcm, which is the one that statemill reads", otherLength)
	case h.otherProvider != "":
		return refuse("with %s, and statemill reads only pbkdf2", h.otherProvider)
	default:
		return refuse("but names no key provider, and statemill reads only pbkdf2")
	}
}

var startOfState = regexp.MustCompile(`^\s*\{\s*"[\s -~]*$`)

// fits reports whether a key turns the start of the ciphertext into JSON. GCM is counter mode from block 2 on, so this needs
// no tag. That tells a wrong passphrase from an aad, and finds the key without the whole state. The result is not used otherwise.
func (h Header) fits(key cipher.Block) bool {
	sample := make([]byte, len(h.start)-nonceSize)
	cipher.NewCTR(key, slices.Concat(h.start[:nonceSize], []byte{0, 0, 0, 2})).XORKeyStream(sample, h.start[nonceSize:])
	return startOfState.Match(sample)
}

// Decrypt returns the state inside an encrypted one. It overwrites raw, so that only one copy stays in memory.
func (p *Passphrases) Decrypt(ctx context.Context, raw []byte) ([]byte, error) {
	h, sealed, err := parse(raw)
	if err != nil {
		return nil, err
	}
	key, err := p.findKey(ctx, h)
	if err != nil {
		return nil, err
	}
	gcm, err := cipher.NewGCM(key)
	if err != nil {
		return nil, err
	}
	state, err := gcm.Open(raw[:0], sealed[:nonceSize], sealed[nonceSize:], nil)
	if err != nil {
		return nil, refuse("and a passphrase fits, but the state fails its check. Either its method has an aad, which statemill does not support, or it was altered")
	}
	var inner identity
	if unmarshal(state, &inner) != nil || inner != h.identity {
		return nil, refuse("but its serial or lineage is not that of the state inside, so it was altered")
	}
	return state, nil
}

// DeriveKey does the slow part of Decrypt ahead of it.
func (p *Passphrases) DeriveKey(ctx context.Context, h Header) error {
	_, err := p.findKey(ctx, h)
	return err
}

func (p *Passphrases) findKey(ctx context.Context, h Header) (cipher.Block, error) {
	lineage := digest(h.Lineage)
	first, _ := p.lastFit.Get(lineage)
	for step := range p.all {
		n := (first + step) % len(p.all)
		for _, d := range h.derivations {
			derived, err := p.derive(ctx, n, d)
			if err != nil {
				return nil, err
			}
			key, err := aes.NewCipher(derived)
			if err != nil {
				return nil, err
			}
			if h.fits(key) {
				p.lastFit.Put(lineage, n)
				return key, nil
			}
		}
	}
	const noFit = "and no passphrase in --state-passphrase-file fits. Add its passphrase there, unless "
	switch {
	case h.otherProvider != "":
		return nil, refuse(noFit+"its key comes from %s: statemill reads only pbkdf2", h.otherProvider)
	case len(h.derivations) > 1:
		return nil, refuse(noFit + "its key providers form a chain, which statemill does not support")
	default:
		return nil, refuse(noFit + "its method is not aes_gcm, which is the one that statemill reads")
	}
}
