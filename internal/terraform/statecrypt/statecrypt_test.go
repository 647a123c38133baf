package statecrypt_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/statemill/statemill/internal/terraform/statecrypt"
	"github.com/statemill/statemill/internal/terraform/statecrypt/statecrypttest"
	"github.com/statemill/statemill/pkg/jsonstate"
)

const passphrase = "hunter2 in  a café"

var state = []byte(`{"version":4,"serial":3,"lineage":"one","outputs":{"a":{"value":"hunter2","type":"string"}}}`)

func TestAFileIsReadAsPeopleSaveIt(t *testing.T) {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(passphrase + "\r\n")
	for _, c := range []struct{ file, passphrase string }{
		{passphrase, passphrase},
		{"\ufeff" + passphrase + "\r\n", passphrase},
		{"\r\n \r\nanother\r\n\n" + passphrase + "\n\n", passphrase},
		{wide, passphrase},
		{"hunter2 in  a cafe\u0301\n", passphrase},
		{passphrase + " \t\n", passphrase},
		{" # padded \n", " # padded "},
	} {
		encrypted := statecrypttest.Encrypt(state, c.passphrase)
		if !statecrypt.IsEncrypted(encrypted) || statecrypt.IsEncrypted(state) {
			t.Error("IsEncrypted is wrong")
		}
		if got, err := statecrypttest.Passphrases(c.file).Decrypt(t.Context(), encrypted); !bytes.Equal(got, state) {
			t.Errorf("%q: got %q, %v", c.file, got, err)
		}
	}
}

func TestAFileOfNoUseIsRefused(t *testing.T) {
	var many strings.Builder
	for n := range 101 {
		fmt.Fprintln(&many, "hunter2", n)
	}
	for file, want := range map[string]string{
		"": "no passphrase", "\ufeff \r\n": "no passphrase", "hunter2\xe9": "UTF-8", many.String(): "limit of 100", strings.Repeat("a", 1<<20+1): "limit of 1 MiB",
	} {
		if _, err := statecrypt.ReadPassphrases(strings.NewReader(file)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// with replaces a member of an encrypted state.
func with(name string, value any) []byte {
	var envelope map[string]any
	_ = json.Unmarshal(statecrypttest.Encrypt(state, passphrase), &envelope)
	envelope[name] = value
	text, _ := json.Marshal(envelope)
	return text
}

func providers(count, iterations, keyLength int, hash string) []byte {
	meta := map[string][]byte{}
	for n := range count {
		meta[fmt.Sprint("hunter2-", n)] = fmt.Appendf(nil, `{"salt":"AAAA","iterations":%d,"key_length":%d,"hash_function":%q}`, iterations, keyLength, hash)
	}
	return with("meta", meta)
}

func TestARefusalNamesItsCause(t *testing.T) {
	for want, encrypted := range map[string][]byte{
		"no passphrase in --state-passphrase-file fits": statecrypttest.Encrypt(state, "hunter2 in a café"),
		"has an aad":                       statecrypttest.Encrypt(state, passphrase, 1, 2),
		"the key provider aws_kms":         with("meta", map[string][]byte{"key_provider.aws_kms.hunter2": []byte(`{}`)}),
		"a key provider that has an alias": with("meta", map[string][]byte{"hunter2": []byte(`{}`)}),
		"key provider is damaged":          with("meta", map[string][]byte{"key_provider.pbkdf2.a": []byte(`hunter2`)}),
		"names no key provider":            with("meta", nil),
		"limit of 64 KiB":                  with("meta", map[string][]byte{"a": make([]byte, 64<<10)}),
		"encryption_version":               with("encryption_version", "hunter2"),
		"but is damaged":                   with("encrypted_data", "hunter2!"),
		"its method is not aes_gcm":        with("encrypted_data", "AAAA"),
		"its serial or":                    with("serial", 4),
		"or lineage is not":                with("lineage", "two"),
		"more iterations":                  providers(1, 1<<62, 32, "sha512"),
		"the limit of 5000000":             providers(2, 2_500_001, 32, "sha512"),
		"providers than the limit of 4":    providers(5, 1, 32, "sha512"),
		"key_length of 1073741824":         providers(1, 1, 1<<30, "sha512"),
		"hash_function":                    providers(1, 1, 32, "hunter2"),
		"a chain":                          providers(2, 1, 16, "sha256"),
	} {
		got, err := statecrypttest.Passphrases(passphrase).Decrypt(t.Context(), encrypted)
		refusal, refused := errors.AsType[*jsonstate.Error](err)
		if got != nil || !refused || refusal.Code != jsonstate.CodeEncrypted || !strings.Contains(refusal.Message, want) || strings.Contains(refusal.Message, "hunter2") {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestTheFingerprintDependsOnTheSetAndTheSecret(t *testing.T) {
	of := func(secret string, lines ...string) string {
		return statecrypttest.Passphrases(lines...).Fingerprint(secret)
	}
	if first := of("key", "a", "b"); first != of("key", "b", "", "a") || first == of("key", "a b") || first == of("other", "a", "b") {
		t.Error("the fingerprints do not tell the same passphrases from others")
	}
}
