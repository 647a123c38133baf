package platformtest

import (
	"context"
	"net/http"
	"slices"
	"sync"
)

// Step names a kind of request.
type Step string

// The steps of a publish, in order, and then the other requests.
const (
	StepReadWorkspace Step = "read-workspace"
	StepLock          Step = "lock"
	StepReadCurrent   Step = "read-current"
	StepCreate        Step = "create"
	StepUploadJSON    Step = "upload-json"
	StepUploadRaw     Step = "upload-raw"
	StepReadVersion   Step = "read-version"
	StepUnlock        Step = "unlock"

	StepListWorkspaces Step = "list-workspaces"
	StepListVersions   Step = "list-versions"
	// StepDownload is the API request that redirects to a signed URL; StepFetch follows it.
	StepDownload Step = "download"
	StepFetch    Step = "fetch"
	// StepRunSchemas and StepConfiguration redirect too.
	StepRunSchemas    Step = "run-schemas"
	StepConfiguration Step = "configuration"
	StepOther         Step = "other"
)

// Moment says whether a fault happens before or after a request takes effect.
type Moment string

// The moments. With After, the platform has changed and the client has not been told.
const (
	Before Moment = "before"
	After  Moment = "after"
)

// Fault changes what happens to matching requests. Only the earliest fault that is due applies to a request.
type Fault struct {
	// Step and Workspace choose the requests. Empty means any.
	Step      Step
	Workspace string
	// Skip lets that many matching requests pass first.
	Skip int
	// Times is how many requests the fault applies to. Zero means all of them.
	Times int
	// Every applies it only to every nth matching request.
	Every int

	// At is Before unless set.
	At Moment
	// Hook runs at that moment, and may block or call the server. Its context ends when the client
	// goes away; a request whose client went away Before has no effect.
	Hook func(context.Context)
	// Status, if set, replaces the reply, with Header and with Detail as the error's text.
	Status int
	Header http.Header
	Detail string
	// Drop breaks the connection instead of replying. With After, that is a lost reply.
	Drop bool

	seen, fired int
}

// Inject adds a fault, and returns the function that removes it.
func (s *Server) Inject(f Fault) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = append(s.faults, &f)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.faults = slices.DeleteFunc(s.faults, func(other *Fault) bool { return other == &f })
	}
}

// Pause holds the first request that f matches, so a test can kill a process exactly there.
// reached is closed when it arrives. It continues at release, or when its client goes away.
func (s *Server) Pause(f Fault) (reached <-chan struct{}, release func()) {
	arrived, released := make(chan struct{}), make(chan struct{})
	f.Times = 1
	f.Hook = func(ctx context.Context) {
		close(arrived)
		select {
		case <-released:
		case <-ctx.Done():
		case <-s.closing.Done():
		}
	}
	s.Inject(f)
	return arrived, sync.OnceFunc(func() { close(released) })
}

// takeFault returns the fault that applies to a request. The zero Fault does nothing.
func (s *Server) takeFault(step Step, w *workspace) Fault {
	for _, f := range s.faults {
		if f.Step != "" && f.Step != step || f.Workspace != "" && (w == nil || w.fullName() != f.Workspace) {
			continue
		}
		f.seen++
		if f.seen > f.Skip && (f.seen-f.Skip)%max(1, f.Every) == 0 && (f.Times == 0 || f.fired < f.Times) {
			f.fired++
			return *f
		}
	}
	return Fault{}
}

// apply answers a request, calling effect unless the fault prevents it.
func (f Fault) apply(w http.ResponseWriter, r *http.Request, effect func() reply) {
	var answer reply
	if f.At == After {
		answer = effect()
	}
	if f.Hook != nil {
		f.Hook(r.Context())
	}
	switch {
	case f.Drop || f.Hook != nil && r.Context().Err() != nil:
		panic(http.ErrAbortHandler)
	case f.Status != 0:
		for name, values := range f.Header {
			w.Header()[http.CanonicalHeaderKey(name)] = values
		}
		answer = refuse(f.Status, "%s", f.Detail)
	case f.At != After:
		answer = effect()
	}
	answer.send(w)
}
