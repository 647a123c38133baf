package jsonstate

import (
	"errors"

	"github.com/statemill/statemill/pkg/internal/refusal"
)

// The codes of an [Error]. They are stable.
const (
	// CodeInvalid is for input that is not raw state, or is damaged.
	CodeInvalid = "invalid_state"
	// CodeEncrypted is for state that OpenTofu encrypted.
	CodeEncrypted = "encrypted"
	// CodeNewerFormat is for a state format past 4.
	CodeNewerFormat = "newer_format"
	// CodeLimit is for input past a stated limit.
	CodeLimit = "limit"
)

// Error means that the input can never render, whatever schemas arrive.
type Error struct {
	// Code is one of the Code constants.
	Code string
	// Message names the cause, with an address or a position where there is one. It holds no value.
	Message string
}

// Error returns the message.
func (e *Error) Error() string { return e.Message }

// ErrFidelity is returned, along with the report, for a result below the minimum that was asked for.
var ErrFidelity = errors.New("fidelity is below the minimum")

// publicError gives a refusal its code, and leaves any other error as it is.
func publicError(err error) error {
	refused, ok := errors.AsType[*refusal.Error](err)
	if !ok {
		return err
	}
	codes := [...]string{
		refusal.Invalid: CodeInvalid, refusal.Encrypted: CodeEncrypted,
		refusal.NewerFormat: CodeNewerFormat, refusal.Limit: CodeLimit,
	}
	return &Error{Code: codes[refused.Cause], Message: refused.Message}
}
