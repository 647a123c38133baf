package keyring_test

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"filippo.io/age"

	"github.com/statemill/statemill/internal/store/blobstore/keyring"
	"github.com/statemill/statemill/internal/store/record"
)

const content = "planted-secret"

func encrypt(t *testing.T) (keyring.Ring, []byte) {
	t.Helper()
	key, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	ring := keyring.Ring{key}
	stream, err := ring.Encrypt(strings.NewReader(content), ring.First())
	if err != nil {
		t.Fatal(err)
	}
	stored, err := io.ReadAll(stream)
	if err != nil || bytes.Contains(stored, []byte(content)) {
		t.Fatalf("%q, %v", stored, err)
	}
	return ring, stored
}

func read(ring keyring.Ring, stored io.Reader) (text, name string, err error) {
	plain, name, err := ring.Decrypt(stored)
	if err != nil {
		return "", name, err
	}
	data, err := io.ReadAll(plain)
	return string(data), name, err
}

func TestAMissingKeyIsNamed(t *testing.T) {
	ring, stored := encrypt(t)
	other, _ := encrypt(t)
	if text, name, err := read(append(other, ring...), bytes.NewReader(stored)); text != content || name != ring.First() || err != nil {
		t.Errorf("with the key: %q, %s, %v", text, name, err)
	}
	for _, without := range []keyring.Ring{nil, other} {
		if _, name, err := read(without, bytes.NewReader(stored)); name != ring.First() || !errors.Is(err, keyring.ErrMissing) || errors.Is(err, record.ErrCorrupt) {
			t.Errorf("without the key: %s, %v", name, err)
		}
	}
	if text, name, err := read(ring, strings.NewReader(content)); text != content || name != "" || err != nil {
		t.Errorf("plain: %q, %s, %v", text, name, err)
	}
}

func TestDamageAndOutagesAreNeverAMissingKey(t *testing.T) {
	ring, stored := encrypt(t)
	errDown := errors.New("down")
	// Damage to the first line makes the stream look plain, and its reader then finds that it is not.
	for at := bytes.IndexByte(stored, '\n') + 1; at < len(stored); at++ {
		flipped := bytes.Clone(stored)
		flipped[at] ^= 1
		for kind, damaged := range map[string][]byte{"flipped": flipped, "cut": stored[:at]} {
			if _, _, err := read(ring, bytes.NewReader(damaged)); !errors.Is(err, record.ErrCorrupt) {
				t.Errorf("%s at %d: %v", kind, at, err)
			}
		}
		if _, _, err := read(ring, io.MultiReader(bytes.NewReader(stored[:at]), iotest.ErrReader(errDown))); !errors.Is(err, errDown) {
			t.Errorf("an outage at %d: %v", at, err)
		}
	}
}

func TestParseQuotesNoKey(t *testing.T) {
	ring, _ := encrypt(t)
	key := ring[0].String()
	if got, err := keyring.Parse(strings.NewReader("# a comment\r\n" + key + "\r\n\r\n" + key)); err != nil || len(got) != 2 || got.First() != ring.First() {
		t.Errorf("got %v, %v", got.Names(), err)
	}
	for _, text := range []string{"", key[:len(key)-1], ring.First()} {
		if _, err := keyring.Parse(strings.NewReader(text)); err == nil || strings.Contains(err.Error(), key[16:30]) {
			t.Errorf("got %v", err)
		}
	}
}
