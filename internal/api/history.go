package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/diff"
	"github.com/statemill/statemill/internal/pattern"
	"github.com/statemill/statemill/pkg/events"
)

// Ref names a version. Its text form is org/name@ID.
type Ref struct {
	Workspace events.Workspace
	ID        string
}

// ParseRef reads org/name@ID. The ID may be Latest.
func ParseRef(text string) (Ref, error) {
	name, id, _ := strings.Cut(text, "@")
	ws, err := events.ParseWorkspace(name)
	if err != nil || !catalog.ValidID(id) {
		return Ref{}, fmt.Errorf("%.200q is not a version such as acme/prod@latest", text)
	}
	return Ref{ws, id}, nil
}

func (r Ref) String() string { return r.Workspace.String() + "@" + r.ID }

// LogEntry is a version in which something changed, or one that could not be read.
type LogEntry struct {
	ID     string         `json:"id"`
	Serial uint64         `json:"serial"`
	Time   time.Time      `json:"time"`
	Source catalog.Source `json:"source"`
	RunID  string         `json:"run_id,omitempty"`
	// From is the version that it was compared with. The oldest has none.
	From    string        `json:"from,omitempty"`
	Changes []diff.Change `json:"changes,omitempty"`
	// Skipped says why the version could not be read.
	Skipped string `json:"skipped,omitempty"`
}

// Search describes resource instances. One must match every field that is set.
type Search struct {
	// ID is compared with the attributes id and arn.
	ID   string
	Type string
	// Provider is a full address, or its last one or two parts.
	Provider   string
	Workspaces pattern.Pattern
}

// Found is an instance that matches a search or, with Skipped set, a part of a workspace that could
// not be searched.
type Found struct {
	Workspace  events.Workspace `json:"workspace"`
	VersionID  string           `json:"version_id"`
	Address    string           `json:"address,omitempty"`
	DeposedKey string           `json:"deposed_key,omitempty"`
	Type       string           `json:"type,omitempty"`
	Provider   string           `json:"provider,omitempty"`
	// ID and ARN are left out if they are sensitive.
	ID      string `json:"id,omitempty"`
	ARN     string `json:"arn,omitempty"`
	Skipped string `json:"skipped,omitempty"`
}

// Diff yields the changes from one version to another.
func (c *Client) Diff(ctx context.Context, from, to Ref) iter.Seq2[diff.Change, error] {
	return lines[diff.Change](ctx, c, versionPath(to.Workspace, to.ID)+"/diff", url.Values{"from": {from.String()}})
}

// Log yields the versions in which anything at or beneath an address changed, newest first.
func (c *Client) Log(ctx context.Context, ws events.Workspace, address string) iter.Seq2[LogEntry, error] {
	return lines[LogEntry](ctx, c, workspacePath(ws)+"/log", url.Values{"address": {address}})
}

// Find searches the latest version of each workspace that the token may see.
func (c *Client) Find(ctx context.Context, s Search) iter.Seq2[Found, error] {
	return lines[Found](ctx, c, "/v1/find", url.Values{"id": {s.ID}, "type": {s.Type}, "provider": {s.Provider}, "workspaces": {string(s.Workspaces)}})
}

// lines yields the items of a reply that has one on each line, as they arrive.
func lines[T any](ctx context.Context, c *Client, path string, query url.Values) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		body, err := c.open(ctx, request{method: http.MethodGet, path: path, query: query})
		if err != nil {
			yield(*new(T), err)
			return
		}
		defer body.Close()
		for decoder := json.NewDecoder(body); ; {
			var item T
			err := decoder.Decode(&item)
			if errors.Is(err, io.EOF) {
				return
			}
			if err != nil {
				err = fmt.Errorf("the reply from %s is not complete; the server's log may have the cause: %w", c.base, err)
			}
			if !yield(item, err) || err != nil {
				return
			}
		}
	}
}
