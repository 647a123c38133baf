package events

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Format is the version of the events in this package. Fields may be added within a version.
const Format = 1

const maxHeaderSize = 1 << 20

// Persist asks statemill to keep a state.
//
// On the wire it is a JSON header, a newline, and then the state's own bytes. The state is thus
// never re-encoded, and a large one can be streamed.
type Persist struct {
	Workspace Workspace `json:"workspace"`
	// Providers maps a provider's address to the version that wrote the state. It overrides LockFile.
	Providers map[string]string `json:"providers,omitempty"`
	// LockFile is the text of .terraform.lock.hcl.
	LockFile string `json:"lock_file,omitempty"`
	// RunID is the platform's run that wrote the state.
	RunID string `json:"run_id,omitempty"`
	// LockID is the workspace's lock, if the producer holds it.
	LockID string `json:"lock_id,omitempty"`
	// Labels are kept with the version, such as a commit or a pipeline's URL. There may be 20.
	Labels map[string]string `json:"labels,omitempty"`
	// Force makes the state the head even if it does not follow the current head.
	Force bool `json:"force,omitzero"`

	// State is the raw state.
	State []byte `json:"-"`
}

type persistHeader struct {
	Format int `json:"format"`
	Persist
}

// Subject returns the NATS subject to publish the event on.
func (p Persist) Subject() string { return p.Workspace.subject("persist") }

// Encode returns the NATS message, or the body for POST /v1/events. To stream a state, leave State
// empty and send its bytes after these.
func (p Persist) Encode() ([]byte, error) {
	header, err := json.Marshal(persistHeader{Format, p}, json.Deterministic(true))
	if err != nil {
		return nil, fmt.Errorf("encoding a persist event: %w", err)
	}
	return bytes.Join([][]byte{header, p.State}, []byte("\n")), nil
}

// ReadPersist reads an event's header, of at most 1 MiB. It leaves State empty, and returns a
// reader of the state instead.
func ReadPersist(r io.Reader) (Persist, io.Reader, error) {
	const shape = `a persist event is a JSON header such as {"format":1,"workspace":"org/name"}, a newline, and the raw state`
	dec := jsontext.NewDecoder(io.LimitReader(r, maxHeaderSize))
	var header persistHeader
	err := json.UnmarshalDecode(dec, &header)
	// The decoder's own messages quote the input, which may be a state sent without a header.
	_, syntactic := errors.AsType[*jsontext.SyntacticError](err)
	semantic, _ := errors.AsType[*json.SemanticError](err)
	switch {
	case semantic != nil && semantic.JSONPointer == "/workspace" && semantic.Err != nil:
		return Persist{}, nil, semantic.Err
	case semantic != nil:
		return Persist{}, nil, fmt.Errorf("the header has a value of the wrong type at %.80q: %s", semantic.JSONPointer, shape)
	case syntactic, errors.Is(err, io.EOF):
		return Persist{}, nil, fmt.Errorf("the header is not JSON of at most 1 MiB: %s", shape)
	case err != nil:
		return Persist{}, nil, err
	case header.Format > Format:
		return Persist{}, nil, fmt.Errorf("the event has format %d, and this statemill reads up to %d: upgrade it", header.Format, Format)
	case header.Format < 1 || header.Workspace == Workspace{}:
		return Persist{}, nil, fmt.Errorf("the header lacks format or workspace: %s", shape)
	}

	state := bufio.NewReader(io.MultiReader(bytes.NewReader(dec.UnreadBuffer()), r))
	end, err := state.ReadSlice('\n')
	if err != nil || len(bytes.TrimSpace(end)) > 0 {
		return Persist{}, nil, fmt.Errorf("no newline follows the header: %s", shape)
	}
	return header.Persist, state, nil
}
