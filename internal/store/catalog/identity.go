package catalog

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/statemill/statemill/internal/helpers/retry"
	"github.com/statemill/statemill/internal/store/record"
)

const identityKey = "statemill.json"

// keyReading is the name of the store's key, and when the read of it began.
type keyReading struct {
	name string
	at   time.Time
}

// identity returns keyring.ErrMissing for a store that this process could not write to.
func (c *Catalog) identity(ctx context.Context) (identity record.Identity, _ error) {
	began := time.Now()
	data, err := optional(c.blobs.Get(ctx, identityKey))
	if data == nil {
		return identity, err
	}
	if identity, err = record.DecodeIdentity(*data); err != nil {
		return identity, readError(identityKey, err)
	}
	c.storeKey.Store(&keyReading{identity.Key, began})
	if identity.Key == "" {
		return identity, nil
	}
	if err := c.keys.Require(identity.Key); err != nil {
		return identity, fmt.Errorf("the blob store is encrypted, and %w", err)
	}
	return identity, nil
}

// Identity returns the ID that ties this store to its ledger, or "" if it has none yet.
func (c *Catalog) Identity(ctx context.Context) (string, error) {
	identity, err := c.identity(ctx)
	return identity.ID, err
}

// SetIdentity ties this store to a ledger.
func (c *Catalog) SetIdentity(ctx context.Context, id string) error {
	old, err := c.identity(ctx)
	if UnlessDamage(err) != nil {
		return err
	}
	// A store that has lost its identity may be encrypted. One that has an identity stays as it is.
	if old.ID == "" {
		old.Key = c.keys.First()
	}
	return c.putIdentity(ctx, record.Identity{ID: id, Key: old.Key})
}

func (c *Catalog) putIdentity(ctx context.Context, identity record.Identity) error {
	data, err := identity.Encode()
	if err != nil {
		return err
	}
	defer c.storeKey.Store(nil)
	return c.blobs.Put(ctx, identityKey, data)
}

// StoreKey returns the name of the key that the store's new blobs get, or "" if it is not encrypted.
func (c *Catalog) StoreKey(ctx context.Context) (string, error) {
	last := c.storeKey.Load()
	if last != nil && time.Since(last.at) < c.KeyDelay {
		return last.name, nil
	}
	identity, err := c.identity(ctx)
	if identity.ID != "" || UnlessDamage(err) != nil {
		return identity.Key, err
	}
	// Damage to the identity stops no write.
	return cmp.Or(last, &keyReading{name: c.keys.First()}).name, nil
}

// UseFirstKey makes this process's first key the store's. It returns when no process can begin a
// write with another key, or with none.
func (c *Catalog) UseFirstKey(ctx context.Context, id string) error {
	identity, err := c.identity(ctx)
	if UnlessDamage(err) != nil {
		return err
	}
	if identity.Key != c.keys.First() {
		if err := c.putIdentity(ctx, record.Identity{ID: id, Key: c.keys.First()}); err != nil {
			return err
		}
	}
	return retry.Sleep(ctx, c.KeyDelay)
}
