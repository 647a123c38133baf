package inventory

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/pkg/events"
)

// IndexStatus says how far the index has got with the workspaces in a token's scope.
func (c Client) IndexStatus(ctx context.Context, scope pattern.Set) api.IndexStatus {
	status, err := statusQuestion.ask(ctx, c, scope)
	switch {
	case errors.Is(err, errOff):
		return api.IndexStatus{State: api.IndexOff}
	case err != nil:
		return api.IndexStatus{State: api.IndexUnavailable, Message: err.Error()}
	default:
		return status
	}
}

var statusQuestion = question[pattern.Set, api.IndexStatus]{"status", 2 * checkTimeout, (*indexer).status}

func (in *indexer) status(ctx context.Context, scope pattern.Set) (api.IndexStatus, error) {
	checking, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	// It leaves out the schemas, or every scrape of the metrics would list them.
	if in.catchUp(checking, false) != nil {
		return api.IndexStatus{State: api.IndexUnavailable, Message: cannotCheck}, nil
	}
	behind := in.backlog.behind(scope.Match)
	status := api.IndexStatus{State: api.IndexCurrent, Workspaces: len(behind), Behind: len(behind)}
	var failing events.Workspace
	for ws, t := range behind {
		status.State, status.LagSeconds = api.IndexBehind, max(status.LagSeconds, time.Since(t.since).Seconds())
		if t.failure != nil && time.Since(t.failingSince) > maxWait && (status.Message == "" || ws.String() < failing.String()) {
			failing, status.Message = ws, fmt.Sprintf("%s cannot be indexed; the log of the index's process has the cause", ws)
			if errors.Is(t.failure, errChanging) {
				status.Message = fmt.Sprintf("%s: %v", ws, t.failure)
			}
		}
	}
	var name workspaceName
	err := in.db.Each(ctx, "SELECT name FROM _workspace", nil, []any{&name}, func() error {
		if _, counted := behind[name.Workspace]; !counted && scope.Match(name.Workspace) {
			status.Workspaces++
		}
		return nil
	})
	return status, err
}
