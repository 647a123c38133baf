package blobstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/statemill/statemill/internal/helpers/iters"
)

const (
	// scratchDir has a Folder's writes that are under way, and those that a kill cut short.
	scratchDir = ".statemill-tmp"
	// No write takes this long, so a scratch file this old is abandoned, whatever its lock says.
	maxScratchAge = time.Hour
)

// Abandoned lists the scratch files of writes whose process has ended. They may hold any state.
func (s *Store) Abandoned(ctx context.Context) ([]string, error) {
	keys, err := iters.Collect(s.backend.Scan(ctx, Query{Prefix: scratchDir + "/"}))
	if err != nil {
		return nil, fmt.Errorf("listing the scratch files: %w", err)
	}
	return keys, nil
}

// DeleteAbandoned removes what Abandoned lists. It disturbs no write that is under way, in any process.
func (s *Store) DeleteAbandoned(ctx context.Context) error {
	keys, err := s.Abandoned(ctx)
	for _, key := range keys {
		if err := s.backend.Delete(ctx, key); err != nil {
			return fmt.Errorf("deleting the scratch file %s: %w", key, err)
		}
	}
	return err
}

// abandonedScratch relies on a writer's locking its file before the first byte, and until the file has its name.
func (f *Folder) abandonedScratch() (keys []string, _ error) {
	entries, err := os.ReadDir(f.path(scratchDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		key := scratchDir + "/" + entry.Name()
		info, gone := entry.Info()
		if gone != nil || entry.IsDir() {
			continue
		}
		if time.Since(info.ModTime()) > maxScratchAge || info.Size() > 0 && isUnlocked(f.path(key)) {
			keys = append(keys, key)
		}
	}
	return keys, err
}

func isUnlocked(path string) bool {
	release, locked := lockScratch(path, false)
	release()
	_, gone := os.Stat(path) // Its writer may have just finished.
	return locked && gone == nil
}

// RemoveScratch removes what writes that were cut short have left. A write that is under way fails.
func (f *Folder) RemoveScratch() error { return os.RemoveAll(f.path(scratchDir)) }
