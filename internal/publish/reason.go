package publish

import (
	"errors"
	"fmt"
)

// Why a workspace has stopped. Only an operator restarts it.
const (
	ReasonDiverged    = "diverged"
	ReasonLineage     = "lineage_changed"
	ReasonSerial      = "serial_not_rising"
	ReasonNoWorkspace = "no_workspace"
	ReasonEncrypted   = "encrypted"
	ReasonRefused     = "refused"
	ReasonDamaged     = "damaged"
)

// Why a workspace is waiting. It goes on by itself.
const (
	ReasonSchema   = "waiting_for_schema"
	ReasonLocked   = "locked"
	ReasonLockLeft = "lock_left"
	ReasonError    = "error"
)

// obstacle is a known reason why a version cannot be published now. Its text is shown to users.
type obstacle struct {
	code, text string
	// stops is set if waiting will not help.
	stops bool
}

func (o *obstacle) Error() string { return o.text }

func stop(code, format string, args ...any) error {
	return &obstacle{code: code, text: fmt.Sprintf(format, args...), stops: true}
}

func hold(code, format string, args ...any) error {
	return &obstacle{code: code, text: fmt.Sprintf(format, args...)}
}

// obstacleOf treats an error of no known kind as one that may pass.
func obstacleOf(err error) *obstacle {
	if o, ok := errors.AsType[*obstacle](err); ok {
		return o
	}
	return &obstacle{code: ReasonError, text: err.Error()}
}
