// Package statecrypttest encrypts states as OpenTofu does, but with so few iterations that tests stay quick.
package statecrypttest

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha512"
	"encoding/json"
	"strings"

	"github.com/statemill/statemill/internal/terraform/statecrypt"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Passphrases reads the lines of a file.
func Passphrases(lines ...string) *statecrypt.Passphrases {
	return must(statecrypt.ReadPassphrases(strings.NewReader(strings.Join(lines, "\n"))))
}

// Encrypt uses a new salt each time.
func Encrypt(state []byte, passphrase string, aad ...byte) []byte {
	const iterations, keyLength = 2, 32
	var inner map[string]json.RawMessage
	must(0, json.Unmarshal(state, &inner))
	salt := []byte(rand.Text())
	gcm := must(cipher.NewGCMWithRandomNonce(must(aes.NewCipher(must(pbkdf2.Key(sha512.New, passphrase, salt, iterations, keyLength))))))
	provider := must(json.Marshal(map[string]any{"salt": salt, "iterations": iterations, "hash_function": "sha512", "key_length": keyLength}))
	return must(json.Marshal(map[string]any{
		"serial": inner["serial"], "lineage": inner["lineage"], "meta": map[string][]byte{"key_provider.pbkdf2.test": provider},
		"encrypted_data": gcm.Seal(nil, nil, state, aad), "encryption_version": "v0",
	}))
}
