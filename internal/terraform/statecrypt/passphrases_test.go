package statecrypt

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
)

func TestAKeyIsDerivedOnceAndThenNeedsNoTurn(t *testing.T) {
	p, err := ReadPassphrases(strings.NewReader("one\ntwo"))
	if err != nil {
		t.Fatal(err)
	}
	d := derivation{Salt: []byte("salt"), Iterations: 5000, Hash: "sha512", KeyLength: 32}
	var keys [16][]byte
	var callers sync.WaitGroup
	for n := range keys {
		callers.Go(func() { keys[n], _ = p.derive(t.Context(), 0, d) })
	}
	callers.Wait()
	for _, key := range keys {
		if &key[0] != &keys[0][0] {
			t.Fatal("two callers derived the key")
		}
	}

	for p.slots.TryAcquire(1) {
		continue
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := p.derive(ended, 0, d); err != nil {
		t.Errorf("a known key waits for a turn: %v", err)
	}
	if _, err := p.derive(ended, 1, d); !errors.Is(err, context.Canceled) {
		t.Errorf("another passphrase's key needs no turn: %v", err)
	}
}
