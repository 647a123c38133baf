package wiring

import (
	"context"
	"errors"
	"fmt"
	"os"

	"go.uber.org/zap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/blobstore/keyring"
	"github.com/statemill/statemill/internal/terraform/statecrypt"
)

// Keys is the setting for encryption at rest.
type Keys struct {
	KeyFile []string `placeholder:"FILE" help:"Encrypt what is stored with the first age key in this file, from statemill keygen. Further keys and files are for changing keys."`
}

// Ring reads the key files.
func (k Keys) Ring() (ring keyring.Ring, _ error) {
	for _, path := range k.KeyFile {
		file, err := os.Open(path)
		if err != nil {
			// The path is not quoted, since the key itself may have been put in its place.
			return nil, command.Usagef("cannot read --key-file: %v", errors.Unwrap(err))
		}
		keys, err := keyring.Parse(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
		_ = file.Close()
		if err != nil {
			return nil, command.Usagef("--key-file %s: %v", path, err)
		}
		ring = append(ring, keys...)
	}
	return ring, nil
}

// StatePassphrases is the setting for reading OpenTofu's encrypted state.
type StatePassphrases struct {
	StatePassphraseFile string `placeholder:"FILE" help:"Read OpenTofu's encrypted state with the passphrases in this file, one to a line. A server also needs --key-file."`
}

// Passphrases reads the file. It returns nil if there is none.
func (s StatePassphrases) Passphrases() (*statecrypt.Passphrases, error) {
	if s.StatePassphraseFile == "" {
		return nil, nil
	}
	file, err := os.Open(s.StatePassphraseFile)
	if err != nil {
		// The path is not quoted, since the passphrase itself may have been put in its place.
		return nil, command.Usagef("cannot read --state-passphrase-file: %v", errors.Unwrap(err))
	}
	defer file.Close()
	passphrases, err := statecrypt.ReadPassphrases(file)
	if err != nil {
		return nil, command.Usagef("--state-passphrase-file %s: %v", s.StatePassphraseFile, err)
	}
	return passphrases, nil
}

// startEncrypting makes a plain store an encrypted one, if the process has a key.
func (s *services) startEncrypting(ctx context.Context, backend blobstore.Backend) error {
	first := s.catalog.Keys().First()
	current, err := s.catalog.StoreKey(ctx)
	if err != nil || first == "" || current == first {
		return err
	}
	if current != "" {
		s.log.Warn("the store still uses another key than the first; once every server has both, run `statemill rekey`", zap.String("first", first), zap.String("current", current))
		return nil
	}
	// A crash may have left plain state there.
	if folder, ok := backend.(*blobstore.Folder); ok {
		if err := folder.RemoveScratch(); err != nil {
			return fmt.Errorf("removing the blob store's scratch files: %w", err)
		}
	}
	s.log.Warn("new state is encrypted from now on; run `statemill rekey` to encrypt what is stored already", zap.String("key", first))
	return s.catalog.UseFirstKey(ctx, s.ledger.Identity())
}
