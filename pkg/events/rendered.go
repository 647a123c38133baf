package events

import "time"

const (
	// RenderedStream is the JetStream stream that keeps recent Rendered events.
	RenderedStream = "STATEMILL_RENDERED"
	// RenderedSubjects matches every workspace's Rendered events.
	RenderedSubjects = "statemill.rendered.>"
)

// Rendered announces that a version has JSON state, or gives the reason why it has none. It is plain JSON on
// the wire, and holds no value from the state. A version is announced again each time it is rendered.
type Rendered struct {
	Format    int       `json:"format"`
	Workspace Workspace `json:"workspace"`
	// VersionID names the version in the read routes.
	VersionID string `json:"version_id"`
	// Live is true for a version that moved the head, and false for history.
	Live    bool   `json:"live"`
	Serial  uint64 `json:"serial"`
	Lineage string `json:"lineage"`
	RunID   string `json:"run_id,omitempty"`
	// Fidelity is exact, inferred or partial. It is empty if there is no JSON state.
	Fidelity string `json:"fidelity,omitempty"`
	// Resources counts resource instances.
	Resources int `json:"resources"`
	// Reason is a stable code for why there is no JSON state, and Message explains it.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Time is when the version was rendered.
	Time time.Time `json:"time"`
}

// Subject returns the NATS subject that the event is published on.
func (r Rendered) Subject() string { return r.Workspace.subject("rendered") }
