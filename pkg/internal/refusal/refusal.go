// Package refusal defines the error for an input that can never render, whatever schemas are available.
package refusal

import (
	"fmt"
	"strconv"
	"strings"
)

// Cause classifies refusals. Package jsonstate gives each cause a public code.
type Cause int

// The causes.
const (
	Invalid Cause = iota
	Encrypted
	NewerFormat
	Limit
)

// Error is a refusal. Its message holds no value from the input.
type Error struct {
	Cause   Cause
	Message string
}

func (e *Error) Error() string { return e.Message }

// New returns a refusal.
func New(cause Cause, format string, args ...any) error {
	return &Error{Cause: cause, Message: fmt.Sprintf(format, args...)}
}

// Name makes a name or an address from the input short, and safe for a terminal.
func Name(name string) string {
	const longest = 300
	if len(name) > longest {
		name = name[:longest] + "..."
	}
	if strings.ContainsFunc(name, func(r rune) bool { return !strconv.IsPrint(r) || r == '\ufffd' }) {
		return strconv.Quote(name)
	}
	return name
}
