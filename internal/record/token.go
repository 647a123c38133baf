package record

import (
	"time"

	"github.com/statemill/statemill/internal/pattern"
)

// Token describes a stored token. It never changes, and holds nothing of the secret.
type Token struct {
	Name       string          `json:"name"`
	Role       string          `json:"role"`
	Workspaces pattern.Pattern `json:"workspaces"`
	Created    time.Time       `json:"created"`
	// CreatedBy is the name of the token that made this one.
	CreatedBy string `json:"created_by"`
}
