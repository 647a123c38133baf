package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/helpers/printable"
)

type eventsCmd struct {
	Follow bool   `env:"STATEMILL_EVENTS_FOLLOW" help:"Keep printing events as they happen. With no --after, start from now."`
	After  string `env:"STATEMILL_EVENTS_AFTER" placeholder:"CURSOR" help:"Print only the events after the one with this cursor."`
	listing
}

func (*eventsCmd) Help() string {
	return "These are the events that webhooks get, for the workspaces that the token covers. They are kept for a week, and one may come twice, with the same ID.\n\n" +
		example("statemill events", "statemill events --follow --json --after 1z-dkw0yb1ag5mo")
}

func (c *eventsCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	patient, err := server.Retrying(ctx, console.Notef)
	if err != nil {
		return err
	}
	cursor := c.After
	if c.Follow {
		cursor = cmp.Or(cursor, api.Now)
	}
	for first := true; ; first = false {
		page, err := patient.Events(ctx, cursor, c.Follow && !first)
		switch {
		case ctx.Err() != nil && !first:
			console.Notef("to go on from here, add --after %s", cursor)
			return nil
		case err != nil:
			return err
		case first && c.Follow:
			console.Notef("waiting for events")
		}
		for _, e := range page.Items {
			if err := c.print(console, e); err != nil {
				return err
			}
		}
		if page.Next == cursor && !c.Follow {
			return nil
		}
		cursor = page.Next
	}
}

func (c *eventsCmd) print(console *command.Console, e api.Event) error {
	if c.JSON {
		return json.NewEncoder(printable.JSONWriter(console.Out)).Encode(e)
	}
	words := []string{e.Cursor, timestamp(e.Timestamp), e.Type, e.Data.Workspace.String()}
	if v := e.Data.Version; v != nil {
		words = append(words, v.ID, fmt.Sprint("serial ", v.Serial), describeCounts(e.Data.Changes), v.Author.String(), describeLabels(v.Labels))
	}
	words = slices.DeleteFunc(append(words, e.Data.Message), func(word string) bool { return word == "" })
	_, err := fmt.Fprintln(console.Out, printable.Escape(strings.Join(words, "  ")))
	return err
}

func describeCounts(c *api.Counts) string {
	if c == nil {
		return "-"
	}
	text := fmt.Sprintf("+%d ~%d -%d", c.Added, c.Changed, c.Removed)
	if c.Moved > 0 {
		text += fmt.Sprintf(" >%d", c.Moved)
	}
	if c.Outputs > 0 {
		text += ", " + pluralize(c.Outputs, "output")
	}
	return text
}

// describeLabels quotes a value that could pass for more than one label.
func describeLabels(labels map[string]string) string {
	texts := api.FormatLabels(labels)
	for n, text := range texts {
		if key, value, _ := strings.Cut(text, "="); strings.ContainsAny(value, ` "`) {
			texts[n] = fmt.Sprintf("%s=%q", key, value)
		}
	}
	return strings.Join(texts, " ")
}
