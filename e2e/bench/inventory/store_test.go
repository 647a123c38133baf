//go:build e2e

// Package inventory_test measures the index on a large estate.
package inventory_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/internal/helpers/spool"
	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

const instances, versions = 100, 25

func workspace(n int) events.Workspace {
	return events.Workspace{Org: "acme", Name: fmt.Sprintf("w%04d", n)}
}

func stateOf(n, serial int) fleet.State {
	return fleet.State{Instances: instances, Seed: uint64(n), Serial: uint64(serial)}
}

// unsynced is a folder that is written as fast as the disk's cache takes it.
type unsynced struct {
	blobstore.Backend
	dir string
}

func (u unsynced) Write(_ context.Context, key string, r io.Reader) error {
	path := filepath.Join(u.dir, key)
	data, err := io.ReadAll(r)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

func (u unsynced) Create(ctx context.Context, key string, r io.Reader) error {
	return u.Write(ctx, key, r)
}

// fill stores workspaces as a backfill would have, with a version a day, but sends no word of them and renders none.
func fill(b *testing.B, s *stack.Stack, workspaces int) {
	fillEach(b, s, workspaces, versions, workspace, stateOf)
}

func fillEach(b *testing.B, s *stack.Stack, workspaces, versions int, workspace func(int) events.Workspace, stateOf func(n, serial int) fleet.State) {
	dir := filepath.Join(s.Dir, "blobs")
	store := catalog.New(blobstore.New(unsynced{blobstore.NewFolder(dir), dir}))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	now := time.Now().UTC().Truncate(time.Second)
	for n := range workspaces * versions {
		group.Go(func() error {
			w, serial := n/versions, n%versions+1
			raw, err := spool.Fill(bytes.NewReader(stateOf(w, serial).Bytes()))
			if err != nil {
				return err
			}
			defer raw.Close()
			v := record.Version{
				Workspace: workspace(w), ID: fmt.Sprint("sv-", n), Serial: uint64(serial), Lineage: "lineage", Size: raw.Size(), SHA256: raw.SHA256(),
				Time:   now.Add(-time.Duration(versions-serial)*24*time.Hour - time.Duration(w+1)*time.Second),
				Source: record.Source{Kind: record.FromDir}, Pins: fleet.Pins(), Author: record.Author{Token: "backfill"},
			}
			if err := store.CreateRaw(b.Context(), v, raw); err != nil {
				return err
			}
			return store.PutVersion(b.Context(), v)
		})
	}
	stack.Must(b, group.Wait())
	syscall.Sync()
}
