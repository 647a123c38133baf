package platformtest

import (
	"fmt"
	"maps"
	"strings"
	"time"
)

// The statuses of a version.
const (
	StatusPending   = "pending"
	StatusFinalized = "finalized"
	StatusDiscarded = "discarded"
	StatusDeleted   = "backing_data_permanently_deleted"
)

// Version is a state version as the platform holds it. Callers must not change its slices.
type Version struct {
	ID      string
	Status  string
	Serial  int64
	Lineage string
	MD5     string
	Run     string
	Forced  bool
	// User created the version.
	User        string
	CreatedAt   time.Time
	FinalizedAt time.Time
	// Raw, JSON and Outputs (json-state-outputs, decoded) are nil if they were never sent.
	Raw, JSON, Outputs []byte
}

// Lock is a workspace's lock. The zero value is unlocked.
type Lock struct{ User, Reason string }

// Held reports whether anyone holds the lock.
func (l Lock) Held() bool { return l.User != "" }

// Requests counts what the stand-in has received.
type Requests struct {
	// API counts requests to the API host, and Limited those that the rate limit refused.
	API, Limited int
	// ByMethod includes signed URLs. ByStep does too, but only requests that passed authentication and the rate limit.
	ByMethod map[string]int
	ByStep   map[Step]int
	// TokensAtStorage counts requests that carried a token to a signed URL.
	TokensAtStorage int
}

// Requests returns the counts so far.
func (s *Server) Requests() Requests {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := s.requests
	counts.ByMethod, counts.ByStep = maps.Clone(counts.ByMethod), maps.Clone(counts.ByStep)
	return counts
}

// CreateWorkspace adds an empty workspace and returns its ID. One that had the name is deleted.
func (s *Server) CreateWorkspace(name string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if old := s.named(name); old != nil {
		delete(s.workspaces, old.id)
	}
	w := &workspace{id: newID("ws")}
	w.org, w.name, _ = strings.Cut(name, "/")
	s.workspaces[strings.ToLower(name)], s.workspaces[w.id] = w, w
	return w.id
}

// with runs use on a workspace. Naming one that was never created is a mistake in the caller.
func (s *Server) with(name string, use func(*workspace)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.named(name)
	if w == nil {
		panic(fmt.Sprintf("platformtest: no workspace %q; call CreateWorkspace first", name))
	}
	s.finalizeIfDue(w)
	use(w)
}

// RenameWorkspace gives a workspace another name. It keeps its ID.
func (s *Server) RenameWorkspace(name, to string) {
	s.with(name, func(w *workspace) {
		delete(s.workspaces, strings.ToLower(name))
		w.org, w.name, _ = strings.Cut(to, "/")
		s.workspaces[strings.ToLower(to)] = w
	})
}

// Versions returns every version that was ever finalized, oldest first.
func (s *Server) Versions(name string) []Version { return s.selectVersions(name, true) }

// Unfinished returns the pending and discarded versions, oldest first.
func (s *Server) Unfinished(name string) []Version { return s.selectVersions(name, false) }

func (s *Server) selectVersions(name string, finalized bool) (selected []Version) {
	s.with(name, func(w *workspace) {
		for _, v := range w.versions {
			if v.FinalizedAt.IsZero() != finalized {
				selected = append(selected, v.Version)
			}
		}
	})
	return selected
}

// Write makes raw the current state as OtherUser, with no checks, as a forced push or a rollback
// would. It fails if raw has no serial and lineage.
func (s *Server) Write(name string, raw []byte) (Version, error) {
	written, err := identify(raw)
	if err != nil {
		return Version{}, err
	}
	written.Raw, written.User = raw, OtherUser
	s.with(name, func(w *workspace) {
		v := &version{Version: written}
		s.add(w, v)
		s.finalize(v)
		written = v.Version
	})
	return written, nil
}

// Lock returns a workspace's lock.
func (s *Server) Lock(name string) (lock Lock) {
	s.with(name, func(w *workspace) { lock = w.lock })
	return lock
}

// SetLock replaces a workspace's lock, whoever holds it. The zero Lock is a force-unlock.
func (s *Server) SetLock(name string, lock Lock) {
	s.with(name, func(w *workspace) { w.setLock(lock) })
}
