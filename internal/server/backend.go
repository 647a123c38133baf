package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/pipeline/ingest"
	"github.com/statemill/statemill/internal/server/auth"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/internal/store/streams"
)

// Terraform's lock description is about 200 bytes.
const maxLockSize = 8 << 10

// backendRoutes are Terraform's http backend. Every success is 200, the only code that it accepts for all of them.
func (s *Server) backendRoutes() []route {
	const state = workspacePath + "/state"
	return []route{
		{"GET " + state, auth.Read, s.getState},
		{"POST " + state, auth.Write, s.postState},
		{"LOCK " + state, auth.Write, s.lock},
		{"UNLOCK " + state, auth.Write, s.unlock},
		// These are for update_method, lock_method and unlock_method.
		{"PUT " + state, auth.Write, s.postState},
		{"POST " + state + "/lock", auth.Write, s.lock},
		{"DELETE " + state + "/lock", auth.Write, s.unlock},
	}
}

func isBackend(pattern string) bool { return strings.Contains(pattern, workspacePath+"/state") }

func (s *Server) getState(x *call) error {
	// Terraform reads from the address that it will write to. Refusing a label only then would halt an apply.
	if _, err := x.origin(record.Source{}); err != nil {
		return err
	}
	for deletedID := ""; ; {
		head, err := s.Ledger.Head(x.ctx, x.ws)
		switch {
		case err != nil:
			return err
		case head.Version == nil:
			return api.NotFound("%s has no state", x.ws)
		case head.Version.ID == deletedID && head.Lock != nil && head.Lock.ID == record.DeletionLock:
			return api.Errorf(http.StatusServiceUnavailable, "unavailable", "%s is being deleted; if that was interrupted, `statemill delete %[1]s` finishes it", x.ws)
		case head.Version.ID == deletedID:
			return fmt.Errorf("the head of %s was deleted: %w", x.ws, streams.ErrLost)
		}
		// A deletion moves the head before it erases the version, but a job that meets the tombstone erases it at once.
		if err := s.sendRaw(x, *head.Version); !errors.Is(err, catalog.ErrDeleted) {
			return err
		}
		deletedID = head.Version.ID
	}
}

func (s *Server) postState(x *call) error {
	origin, err := x.origin(record.Source{Kind: record.FromBackend})
	if err = cmp.Or(x.requireGraceLock(x.query("ID")), err); err != nil {
		return err
	}
	return s.storeState(x, func(state *ingest.State) (ingest.Result, error) {
		return s.Ingester.Live(x.ctx, ingest.Write{Origin: origin, LockID: x.query("ID")}, state)
	})
}

func readLock(x *call) (lock api.BackendLock, empty bool, err error) {
	body, err := x.readAll(maxLockSize)
	if err != nil {
		return lock, false, err
	}
	if len(bytes.TrimSpace(body)) == 0 {
		return lock, true, nil
	}
	if json.Unmarshal(body, &lock) != nil || lock.ID == "" {
		return lock, false, api.BadRequest("the body is not a lock: want JSON with an ID")
	}
	return lock, false, nil
}

func (s *Server) lock(x *call) error {
	lock, _, err := readLock(x)
	if x.graceLock != "" {
		err = auth.ErrExpired
	}
	if err == nil {
		err = s.Ingester.Lock(x.ctx, x.ws, record.Lock{
			ID: lock.ID, Operation: lock.Operation, Info: lock.Info, Who: lock.Who, Version: lock.Version, Created: lock.Created, Path: lock.Path, TokenID: x.access.ID,
		})
	}
	if err == nil {
		s.audit(x, zap.InfoLevel, "a lock was taken", zap.String("lock", lock.ID), zap.String("claimed_who", lock.Who), zap.String("claimed_operation", api.OperationName(lock.Operation)))
	}
	return x.done(err)
}

func (s *Server) unlock(x *call) error {
	lock, noBody, err := readLock(x)
	if err = cmp.Or(err, x.requireGraceLock(lock.ID)); err == nil {
		err = s.Ingester.Unlock(x.ctx, x.ws, lock.ID)
	}
	if err != nil {
		return err
	}
	// Terraform forces an unlock with no body, and OpenTofu with only the ID. An ordinary one repeats the lock.
	if noBody || lock == (api.BackendLock{ID: lock.ID}) {
		s.audit(x, zap.WarnLevel, "a lock was forced open", zap.String("lock", lock.ID))
	} else {
		s.audit(x, zap.InfoLevel, "a lock was released", zap.String("lock", lock.ID))
	}
	return x.done(nil)
}

// describeLock returns a lock as Terraform sent it, or nil for nil.
func describeLock(l *record.Lock) *api.BackendLock {
	if l == nil {
		return nil
	}
	return &api.BackendLock{ID: l.ID, Operation: l.Operation, Info: l.Info, Who: l.Who, Version: l.Version, Created: l.Created, Path: l.Path}
}
