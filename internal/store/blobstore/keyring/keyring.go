// Package keyring encrypts and decrypts streams with the operator's age keys.
package keyring

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"filippo.io/age"

	"github.com/statemill/statemill/internal/helpers/iowatch"
	"github.com/statemill/statemill/internal/store/record"
)

const (
	magic = "age-encryption.org/v1\n"
	// nameStanza is the part of a header that names the key. age's own stanza does not, so without it
	// a missing key would look like damage. Other programs skip it.
	nameStanza = "statemill-key"
)

// ErrMissing means that something is encrypted with a key that the process does not have.
var ErrMissing = errors.New("a key is missing")

// Ring is a process's keys. It may be empty. A key's name is its public half, age1….
type Ring []*age.X25519Identity

// Parse reads a file in the format of age-keygen. Its errors quote nothing from it.
func Parse(file io.Reader) (ring Ring, _ error) {
	identities, err := age.ParseIdentities(file)
	for _, identity := range identities {
		if key, ok := identity.(*age.X25519Identity); ok {
			ring = append(ring, key)
		}
	}
	if err != nil || len(ring) < len(identities) {
		return nil, errors.New("want a key that starts with AGE-SECRET-KEY-1 on each line, as `statemill keygen` prints")
	}
	return ring, nil
}

// Names returns the keys' names, in order.
func (r Ring) Names() (names []string) {
	for _, key := range r {
		names = append(names, key.Recipient().String())
	}
	return names
}

// First returns the name of the first key, or "" if there is none.
func (r Ring) First() string { return cmp.Or(r.Names()...) }

func (r Ring) find(name string) (*age.X25519Identity, error) {
	at := slices.Index(r.Names(), name)
	if at < 0 {
		return nil, fmt.Errorf("%w: give --key-file a file with the key whose public half is %s", ErrMissing, name)
	}
	return r[at], nil
}

// Require returns ErrMissing unless the ring has a key.
func (r Ring) Require(name string) error {
	_, err := r.find(name)
	return err
}

// Encrypt returns a stream that any of the named keys can decrypt.
func (r Ring) Encrypt(plain io.Reader, names ...string) (io.Reader, error) {
	var recipients []age.Recipient
	for _, name := range names {
		key, err := r.find(name)
		if err != nil {
			return nil, err
		}
		recipients = append(recipients, namedRecipient{key.Recipient()})
	}
	return age.EncryptReader(plain, recipients...)
}

type namedRecipient struct{ key *age.X25519Recipient }

func (n namedRecipient) Wrap(fileKey []byte) ([]*age.Stanza, error) {
	stanzas, err := n.key.Wrap(fileKey)
	return append(stanzas, &age.Stanza{Type: nameStanza, Args: []string{n.key.String()}}), err
}

// Decrypt returns the content of a stream and the name of its key, which is known even with ErrMissing.
// A stream that is not encrypted is returned as it is, with no name. Damage is record.ErrCorrupt.
func (r Ring) Decrypt(stored io.Reader) (plain io.Reader, name string, err error) {
	source := &iowatch.ErrorRecorder{Reader: stored}
	buffered := bufio.NewReader(source)
	if start, _ := buffered.Peek(len(magic)); string(start) != magic {
		return buffered, "", source.Err
	}
	chooser := &keyChooser{ring: r}
	plain, err = age.Decrypt(buffered, chooser)
	if err != nil && !errors.Is(err, ErrMissing) {
		err = cmp.Or(source.Err, record.ErrCorrupt)
	}
	return decrypter{plain, source}, chooser.name, err
}

// keyChooser is an age.Identity that tries every key, and otherwise learns which one the header names.
type keyChooser struct {
	ring Ring
	name string
}

func (c *keyChooser) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	for _, key := range c.ring {
		if fileKey, err := key.Unwrap(stanzas); err == nil {
			c.name = key.Recipient().String()
			return fileKey, nil
		}
	}
	for _, stanza := range stanzas {
		if stanza.Type != nameStanza || len(stanza.Args) != 1 {
			continue
		}
		// A name has a checksum, so a damaged one does not parse.
		if _, err := age.ParseX25519Recipient(stanza.Args[0]); err == nil {
			c.name = stanza.Args[0]
			return nil, cmp.Or(c.ring.Require(c.name), record.ErrCorrupt)
		}
	}
	return nil, record.ErrCorrupt
}

// decrypter tells a failure of the source from damage to the bytes.
type decrypter struct {
	plain  io.Reader
	source *iowatch.ErrorRecorder
}

func (d decrypter) Read(p []byte) (int, error) {
	n, err := d.plain.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // age wraps io.EOF for a stream that was cut.
		err = cmp.Or(d.source.Err, record.ErrCorrupt)
	}
	return n, err
}
