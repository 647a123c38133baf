package blobstore

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/helpers/iters"
)

// Scan implements Backend.
func (f *Folder) Scan(ctx context.Context, q Query) iter.Seq2[string, error] {
	if q.Prefix == scratchDir+"/" {
		return iters.Of(f.abandonedScratch())
	}
	return func(yield func(string, error) bool) { f.scan(ctx, q, yield) }
}

func (f *Folder) scan(ctx context.Context, q Query, yield func(string, error) bool) bool {
	keys, err := f.keysIn(q.Prefix)
	if errors.Is(err, fs.ErrNotExist) {
		return true
	}
	if err = errors.Join(err, ctx.Err()); err != nil {
		yield("", err)
		return false
	}
	// Only the last key that is not past After can be a folder with keys that are.
	start, _ := slices.BinarySearch(keys, q.After)
	for _, key := range keys[max(start-1, 0):] {
		if strings.HasSuffix(key, "/") && !q.Shallow {
			wanted := key > q.After || strings.HasPrefix(q.After, key)
			if wanted && !f.scan(ctx, Query{Prefix: key, After: q.After}, yield) {
				return false
			}
		} else if key > q.After && !yield(key, nil) {
			return false
		}
	}
	return true
}

// listing is a folder's keys in order, as of the time at which the folder was last changed.
type listing struct {
	changed time.Time
	keys    []string
}

const (
	// Up to maxListings listings of at least longListing keys are kept, so that each page of one does not read it again.
	maxListings, longListing = 16, 256
	// A folder that changed more recently than this could change again and keep its time, which some disks round to two seconds.
	settleTime = 3 * time.Second
)

func (f *Folder) keysIn(prefix string) ([]string, error) {
	began := time.Now()
	dir, err := os.Open(f.path(prefix))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	info, err := dir.Stat()
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	kept := f.listings[prefix]
	f.mu.Unlock()
	if kept.keys != nil && kept.changed.Equal(info.ModTime()) {
		return kept.keys, nil
	}
	entries, err := dir.ReadDir(-1)
	keys := make([]string, 0, len(entries))
	for _, entry := range entries {
		switch key := prefix + entry.Name(); {
		case entry.Name()[0] == '.', key == "lost+found":
		case entry.IsDir():
			keys = append(keys, key+"/")
		default:
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	if err == nil && len(keys) >= longListing && began.Sub(info.ModTime()) > settleTime {
		f.mu.Lock()
		defer f.mu.Unlock()
		if len(f.listings) >= maxListings {
			clear(f.listings)
		}
		f.listings[prefix] = listing{info.ModTime(), keys}
	}
	return keys, err
}
