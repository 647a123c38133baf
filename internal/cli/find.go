package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/cli/command"
	"github.com/statemill/statemill/internal/pattern"
	"github.com/statemill/statemill/internal/printable"
)

type findCmd struct {
	ID         string          `arg:"" optional:"" name:"id-or-arn" help:"The whole value of an instance's id or arn."`
	Type       string          `env:"STATEMILL_FIND_TYPE" placeholder:"TYPE" help:"A resource type, such as aws_instance."`
	Provider   string          `env:"STATEMILL_FIND_PROVIDER" placeholder:"ADDR" help:"A provider, such as aws or hashicorp/aws."`
	Workspaces pattern.Pattern `env:"STATEMILL_FIND_WORKSPACES" default:"*" placeholder:"GLOB" help:"Search only these workspaces, such as acme/prod-*."`
	listing
}

func (*findCmd) Help() string {
	return "It searches each workspace's latest version, and never matches a sensitive value.\n\n" + example(
		"statemill find i-0abc123def4567890",
		"statemill find --type aws_db_instance --workspaces 'acme/prod-*' --json",
	)
}

func (c *findCmd) Run(ctx context.Context, g *globals, console *command.Console) error {
	if c.ID == "" && c.Type == "" && c.Provider == "" {
		return command.Usagef("say what to find: an ID or ARN, --type or --provider")
	}
	client, err := g.client()
	if err != nil {
		return err
	}
	encoder := json.NewEncoder(printable.JSONWriter(console.Out))
	encoder.SetEscapeHTML(false)
	matches, skips := 0, 0
	for found, err := range client.Find(ctx, api.Search{ID: c.ID, Type: c.Type, Provider: c.Provider, Workspaces: c.Workspaces}) {
		if err != nil {
			return err
		}
		if found.Skipped != "" {
			skips++
			console.Notef("%s was not fully searched: %s", found.Workspace, found.Skipped)
			continue
		}
		matches++
		if c.JSON {
			err = encoder.Encode(found)
		} else {
			// A table would print nothing until the search had ended.
			title := api.Change{Address: found.Address, DeposedKey: found.DeposedKey}.Title()
			_, err = fmt.Fprintf(console.Out, "%s\t%s\t%s\n", found.Workspace, printable.Escape(title), printable.Escape(cmp.Or(found.ID, found.ARN, "-")))
		}
		if err != nil {
			return err
		}
	}
	switch {
	case matches > 0:
	case skips > 0:
		console.Notef("nothing matches in what could be searched")
	case c.Type == "" && c.Provider == "":
		console.Notef("no instance has that ID or ARN. To search by type or provider, use --type or --provider")
	default:
		console.Notef("no instance matches")
	}
	return nil
}
