package record

import (
	"encoding/json"
	"time"

	"github.com/statemill/statemill/internal/api/pattern"
)

// Grant is a role in some workspaces.
type Grant struct {
	Role       string          `json:"role"`
	Workspaces pattern.Pattern `json:"workspaces"`
}

// Token describes a stored token. It never changes, and holds nothing of the secret.
type Token struct {
	Name    string    `json:"name"`
	Grants  []Grant   `json:"grants"`
	Created time.Time `json:"created"`
	// CreatedBy is the name of the token that made this one.
	CreatedBy string    `json:"created_by"`
	Expires   time.Time `json:"expires,omitzero"`
}

// UnmarshalJSON also reads the first release's tokens, which have one grant's fields in place of grants.
func (t *Token) UnmarshalJSON(data []byte) error {
	type fields Token // It lacks this method.
	stored := struct {
		*fields
		Grant
	}{fields: (*fields)(t)}
	err := json.Unmarshal(data, &stored)
	if len(t.Grants) == 0 {
		t.Grants = []Grant{stored.Grant}
	}
	return err
}

// TrustRule says which identity tokens can be exchanged for a Login. It never changes.
type TrustRule struct {
	Name string `json:"name"`
	// ID tells it from an earlier rule of the same name.
	ID       string `json:"id"`
	Issuer   string `json:"issuer"`
	Audience string `json:"audience"`
	// Claims must all match. A * in a value stands for any text.
	Claims          map[string]string `json:"claims"`
	Grants          []Grant           `json:"grants"`
	LifetimeSeconds int64             `json:"lifetime_seconds"`
	Created         time.Time         `json:"created"`
	CreatedBy       string            `json:"created_by"`
}

// Login describes a short-lived token: a CI job's, or a browser's session. It holds nothing of the secret.
type Login struct {
	Name    string    `json:"name"`
	Grants  []Grant   `json:"grants"`
	Expires time.Time `json:"expires"`
	Job     CIJob     `json:"job,omitzero"`
	// Rules has the ID of each trust rule that gave it, by name. It ends when any of them is deleted.
	Rules map[string]string `json:"rules,omitempty"`
	// Parent is set for a session that began with a token, and ends with it. It is a digest of that
	// token's hash and the session's secret, because the admin token may be weak enough to guess from its hash.
	Parent string `json:"parent,omitempty"`
}

// CIJob is what a verified identity token says of the job that it was issued to.
type CIJob struct {
	Subject    string `json:"subject,omitempty"`
	Repository string `json:"repository,omitempty"`
	Commit     string `json:"commit,omitempty"`
	Run        string `json:"run,omitempty"`
}
