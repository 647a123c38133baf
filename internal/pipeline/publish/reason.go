package publish

import (
	"errors"
	"fmt"

	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

// Reasons why a workspace has stopped. Only an operator restarts it.
const (
	ReasonDiverged    = "diverged"
	ReasonLineage     = "lineage_changed"
	ReasonSerial      = "serial_not_rising"
	ReasonNoWorkspace = "no_workspace"
	ReasonEncrypted   = "encrypted"
	ReasonRefused     = "refused"
	ReasonDamaged     = record.ReasonDamaged
)

// Reasons why a workspace is waiting. statemill retries these by itself.
const (
	ReasonSchema   = "waiting_for_schema"
	ReasonLocked   = "locked"
	ReasonLockLeft = "lock_left"
	ReasonError    = "error"
)

// holdError is a known reason why a version cannot be published now. Its text is shown to users.
type holdError struct {
	code, text string
	// stops is set if waiting will not help.
	stops bool
}

func (o *holdError) Error() string { return o.text }

func stopf(code, format string, args ...any) error {
	return &holdError{code: code, text: fmt.Sprintf(format, args...), stops: true}
}

func waitf(code, format string, args ...any) error {
	return &holdError{code: code, text: fmt.Sprintf(format, args...)}
}

// asHoldError treats an error of no known kind as transient.
func asHoldError(err error) *holdError {
	if o, ok := errors.AsType[*holdError](err); ok {
		return o
	}
	return &holdError{code: ReasonError, text: err.Error()}
}

// EditStateAdvice says how to change the state's header, which statemill never does itself.
func EditStateAdvice(change string) string {
	return fmt.Sprintf("save the output of `terraform state pull`, set %s, and send it with `terraform state push -force`", change)
}

// adviseOnRefusal is for a version whose successors would be refused too, so that skipping it alone would not end the stop.
func adviseOnRefusal(ws events.Workspace, change string) string {
	return fmt.Sprintf("To keep this state, run `statemill retry %s --skip-waiting`; then %s. To go back to the platform's state, run `statemill adopt %[1]s`", ws, EditStateAdvice(change))
}
