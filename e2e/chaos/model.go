package chaos

import "github.com/statemill/statemill/internal/store/record"

// model is a workspace on a server that takes one request at a time. It leaves out the locks that
// statemill takes for a deletion, so a deletion is one step, which needs the lock to be free.
type model struct {
	head   State
	holder string
}

// step returns the workspace after r, and whether r could have had its outcome. It treats an Unknown
// request as one that was done.
func (m model) step(r Request) (model, bool) {
	if r.Outcome == Refused {
		return m, r.Holder != "" && r.Holder != r.LockID && m.heldBy(r.Holder)
	}
	switch r.Kind {
	case ReadHead:
		return m, r.State == m.head
	case ReadLock:
		return m, m.heldBy(r.Holder)
	case WriteHead:
		// Every client writes the serial after the one it last saw, so any other means that an update was lost.
		follows := r.LockID == m.holder && r.State.Serial == m.head.Serial+1
		return model{r.State, m.holder}, follows || r.State == m.head
	case Lock:
		return model{m.head, r.LockID}, m.holder == "" || m.holder == r.LockID
	case Unlock:
		// Success says that this lock is not held any more. After a retry, the next one may be.
		if m.holder == r.LockID {
			m.holder = ""
		}
		return m, true
	case DeleteAll:
		return model{}, m.holder == ""
	default:
		return m, false
	}
}

// heldBy reports whether an answer may name a lock, or none.
func (m model) heldBy(id string) bool {
	if id == record.DeletionLock || id == record.CleanupLock {
		return m.holder == ""
	}
	return m.holder == id
}
