package catalog

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/statemill/statemill/internal/helpers/spool"
	"github.com/statemill/statemill/internal/store/blobstore/keyring"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

// Keys returns the process's keys.
func (c *Catalog) Keys() keyring.Ring { return c.keys }

// writeSecret is the only way that a state's values or a webhook's secret reach the store.
func (c *Catalog) writeSecret(ctx context.Context, key string, content io.Reader, write writeFunc) error {
	name, err := c.StoreKey(ctx)
	if name = cmp.Or(name, c.keys.First()); err == nil && name != "" {
		content, err = c.keys.Encrypt(content, name)
	}
	if err != nil {
		return fmt.Errorf("writing blob %s: %w", key, err)
	}
	return write(ctx, key, content)
}

// secretReader is a blob's content. keyName is empty if the blob is not encrypted.
type secretReader struct {
	io.Reader
	io.Closer
	keyName string
}

func (c *Catalog) openSecret(ctx context.Context, key string) (r secretReader, _ error) {
	blob, err := c.blobs.Open(ctx, key)
	if err != nil {
		return r, err
	}
	r.Closer = blob
	if strings.HasPrefix(key, failedEventsDir) {
		r.Reader, r.keyName, err = c.decryptEvent(ctx, idOf(key), blob)
	} else {
		r.Reader, r.keyName, err = c.keys.Decrypt(blob)
	}
	if err != nil {
		_ = blob.Close()
		return r, readError(key, err)
	}
	return r, nil
}

// decryptEvent allows for a plain event that was refused because its sender had encrypted it.
func (c *Catalog) decryptEvent(ctx context.Context, id string, blob io.Reader) (io.Reader, string, error) {
	stored, errBlob := io.ReadAll(blob)
	f, errRecord := c.Failure(ctx, id)
	if err := cmp.Or(errBlob, UnlessDamage(errRecord)); err != nil {
		return nil, "", err
	}
	if f != nil && f.EventSHA256 == fmt.Sprintf("%x", sha256.Sum256(stored)) {
		return bytes.NewReader(stored), "", nil
	}
	return c.keys.Decrypt(bytes.NewReader(stored))
}

func (c *Catalog) getSecret(ctx context.Context, key string) ([]byte, error) {
	r, err := c.openSecret(ctx, key)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(r)
	return data, readError(key, err)
}

// Secret is a blob that is encrypted if there is a key.
type Secret struct {
	Blob string
	// Version has only a workspace and an ID. It is set for raw and JSON state.
	Version  record.Version
	IsRender bool
	// FailureID is set for a refused event.
	FailureID string
}

// Secrets lists those of a workspace or, for the zero workspace, the webhooks and refused events.
func (c *Catalog) Secrets(ctx context.Context, ws events.Workspace) (secrets []Secret, _ error) {
	dirs := []string{workspaceDir(ws) + rawDir, workspaceDir(ws) + renderDir, workspaceDir(ws) + marksDir}
	if ws == (events.Workspace{}) {
		dirs = []string{webhooksDir, failedEventsDir}
	}
	var keys []string
	for _, dir := range dirs {
		found, err := c.blobs.List(ctx, dir)
		if err != nil {
			return nil, err
		}
		keys = append(keys, found...)
	}
	for _, key := range keys {
		secret := Secret{Blob: key}
		switch {
		case strings.HasPrefix(key, failedEventsDir):
			secret.FailureID = idOf(key)
		case strings.HasPrefix(key, workspaceDir(ws)+marksDir):
		case strings.HasPrefix(key, workspacesDir):
			secret.Version = record.Version{Workspace: ws, ID: unescape(strings.TrimSuffix(path.Base(key), zstdSuffix))}
			secret.IsRender = key == renderKey(secret.Version)
		}
		secrets = append(secrets, secret)
	}
	return secrets, nil
}

// KeyOf returns the name of a secret's key, which the process need not have, or "" if it is not encrypted.
func (c *Catalog) KeyOf(ctx context.Context, s Secret) (string, error) {
	r, err := c.openSecret(ctx, s.Blob)
	switch {
	case errors.Is(err, keyring.ErrMissing):
		return r.keyName, nil
	case err != nil:
		return "", err
	default:
		return r.keyName, r.Close()
	}
}

// Reencrypt writes a secret again, with the store's key. The caller must keep deletions out, or one could be undone.
func (c *Catalog) Reencrypt(ctx context.Context, s Secret) error {
	r, err := c.openSecret(ctx, s.Blob)
	if err != nil {
		return err
	}
	// All of it is read first, because Windows cannot replace a file that is open.
	content, err := spool.Fill(r)
	_ = r.Close()
	if err != nil {
		return readError(s.Blob, err)
	}
	defer content.Close()
	err = c.writeSecret(ctx, s.Blob, content.Reader(), c.blobs.Write)
	if err != nil || s.Version.ID == "" {
		return err
	}
	return c.EraseIfDeleted(ctx, s.Version)
}
