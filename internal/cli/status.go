package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/helpers/printable"
	"github.com/statemill/statemill/pkg/events"
)

type statusCmd struct {
	Workspace *events.Workspace `arg:"" optional:"" help:"One workspace, as org/name (default: all of them)."`
	listing
}

func (*statusCmd) Help() string {
	return example("statemill status", "statemill status acme/prod --json")
}

func (c *statusCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	workspaces := server.Workspaces(ctx)
	if c.Workspace != nil {
		ws, err := server.Workspace(ctx, *c.Workspace)
		if err != nil {
			return err
		}
		workspaces = iters.Of([]api.Workspace{ws}, nil)
	} else if !c.JSON {
		status, err := server.Status(ctx)
		if err != nil {
			return err
		}
		fmt.Fprintf(console.Out, "%s\n\n", describePipeline(status))
	}
	n, err := printList(console.Out, c.listing, workspaces, "WORKSPACE\tSERIAL\tTIME\tJSON\tPUBLISH\tUNPUBLISHED\tWHY", workspaceRow)
	if err == nil && n == 0 {
		console.Notef("there are no workspaces yet")
	}
	return err
}

func describePipeline(status api.Status) string {
	var queues []string
	for _, q := range status.Queues {
		if q.Jobs > 0 && !q.Oldest.IsZero() {
			queues = append(queues, fmt.Sprintf("%d in %s (oldest %s)", q.Jobs, q.Queue, time.Since(q.Oldest).Round(time.Second)))
		}
	}
	if queues == nil {
		queues = []string{"none"}
	}
	failed := "none"
	if status.Failed > 0 {
		failed = fmt.Sprintf("%d (see `statemill failed`)", status.Failed)
	}
	lines := []string{"Queued jobs: " + strings.Join(queues, ", "), "Failed jobs: " + failed}
	if status.Index.State != api.IndexOff {
		lines = append(lines, "Index: "+describeIndex(status.Index))
	}
	for _, s := range status.Sources {
		lines = append(lines, describeSource(s)...)
	}
	return strings.Join(lines, "\n")
}

func describeIndex(index api.IndexStatus) string {
	switch index.State {
	case api.IndexCurrent:
		return "up to date"
	case api.IndexBehind:
		lag := time.Duration(index.LagSeconds) * time.Second
		progress := fmt.Sprintf("%d of %s up to date, lag %s", index.Workspaces-index.Behind, pluralize(index.Workspaces, "workspace"), lag)
		return strings.TrimSuffix(progress+"; "+printable.Escape(index.Message), "; ")
	default:
		return printable.Escape(index.Message)
	}
}

func describeSource(s api.FollowedSource) []string {
	polled := "no good poll yet"
	if !s.LastPoll.IsZero() {
		lag := time.Duration(s.LagSeconds) * time.Second
		polled = fmt.Sprintf("last good poll %s ago, %s, lag %s", time.Since(s.LastPoll).Round(time.Second), pluralize(s.Workspaces, "workspace"), lag)
	}
	lines := []string{fmt.Sprintf("Following %s: %s, %s", printable.Escape(s.Source), polled, pluralize(s.Errors, "error"))}
	for _, text := range slices.Concat(s.Messages, s.Notes) {
		lines = append(lines, "  "+printable.Escape(text))
	}
	return lines
}

func workspaceRow(ws api.Workspace) []string {
	serial, when, render, publish := "-", "-", "-", "-"
	var why []string
	if ws.Damage != "" {
		why = append(why, ws.Damage)
	}
	if v := ws.Latest; v != nil {
		serial, when, render, publish = strconv.FormatUint(v.Serial, 10), timestamp(v.Time), renderWord(v.Render), string(v.Publish.Status)
		if message := cmp.Or(v.Render.Message, v.Render.Warning); message != "" {
			why = append(why, message)
		}
	}
	if ws.DeletedAtSource {
		why = append(why, "deleted_at_source: its bucket no longer has it")
	}
	if ws.Warning != "" {
		why = append(why, "warning: "+ws.Warning)
	}
	if head := ws.Head; head != nil {
		why = append(why, fmt.Sprintf("the http backend serves the head, which is serial %d (%s)", head.Serial, head.ID))
	}
	if hold := ws.Hold; hold != nil {
		publish = string(api.PublishWaiting)
		if hold.Stopped {
			publish = string(api.PublishStopped)
		}
		why = append(why, hold.Reason+": "+hold.Message)
	}
	if lock := ws.Lock; lock != nil {
		why = append(why, fmt.Sprintf("locked by %s since %s (lock %s)", lock.Who, timestamp(lock.Created), lock.ID))
	}
	return []string{ws.Name.String(), serial, when, render, publish, strconv.FormatUint(ws.Unpublished, 10), strings.Join(why, "; ")}
}
