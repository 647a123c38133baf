package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/record"
)

// load reads a folder's records by key, except those already known. One that cannot be decoded is
// left out, and so grants nothing; its error is in damage.
func load[T any](ctx context.Context, blobs *blobstore.Store, dir string, known map[string]T) (records map[string]T, damage map[string]error, _ error) {
	keys, err := blobs.List(ctx, dir)
	if err != nil {
		return nil, nil, err
	}
	records, damage = make(map[string]T, len(keys)), map[string]error{}
	for _, key := range keys {
		if value, ok := known[key]; ok {
			records[key] = value
			continue
		}
		data, err := blobs.Get(ctx, key)
		if errors.Is(err, fs.ErrNotExist) {
			continue // It has just been deleted.
		}
		if err != nil {
			return nil, nil, err
		}
		if value, err := record.Decode[T](data); err == nil {
			records[key] = value
		} else {
			damage[key] = fmt.Errorf("reading blob %s: %w", key, err)
		}
	}
	return records, damage, nil
}

// get returns nil for a record that is missing or damaged.
func get[T any](ctx context.Context, blobs *blobstore.Store, key string) (*T, error) {
	data, err := blobs.Get(ctx, key)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if value, err := record.Decode[T](data); err == nil {
		return &value, nil
	}
	return nil, nil
}

func put[T any](ctx context.Context, blobs *blobstore.Store, key string, value T) error {
	data, err := record.Encode(value)
	if err != nil {
		return err
	}
	return blobs.Put(ctx, key, data)
}

func sortedByKey[T any](values map[string]T) (sorted []T) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		sorted = append(sorted, values[key])
	}
	return sorted
}

// Damaged says what is wrong with each token and trust rule that cannot be read.
func (t *Tokens) Damaged(ctx context.Context) (tokens, rules []error, _ error) {
	_, tokens, errTokens := t.List(ctx)
	_, rules, errRules := t.Rules(ctx)
	return tokens, rules, cmp.Or(errTokens, errRules)
}

// DeleteDamaged removes the tokens and trust rules that are damaged, which already grant nothing.
func (t *Tokens) DeleteDamaged(ctx context.Context) error {
	_, damage, errTokens := load[record.Token](ctx, t.blobs, tokensDir, nil)
	_, ruleDamage, errRules := load[record.TrustRule](ctx, t.blobs, trustDir, nil)
	if err := cmp.Or(errTokens, errRules); err != nil {
		return err
	}
	maps.Copy(damage, ruleDamage)
	for key, cause := range damage {
		if !errors.Is(cause, record.ErrCorrupt) {
			continue
		}
		if err := t.blobs.Delete(ctx, key); err != nil {
			return err
		}
	}
	return nil
}
