package cli

import (
	"context"
	"math"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/query/inspect"
)

type findCmd struct {
	ID         string          `arg:"" optional:"" name:"id-or-arn" help:"The whole value of an instance's id or arn."`
	Type       string          `env:"STATEMILL_FIND_TYPE" placeholder:"TYPE" help:"A resource type, such as aws_instance."`
	Provider   string          `env:"STATEMILL_FIND_PROVIDER" placeholder:"ADDR" help:"A provider, such as aws or hashicorp/aws."`
	Where      []string        `env:"STATEMILL_FIND_WHERE" sep:"none" placeholder:"PATH=VALUE" help:"An attribute's value, in which * stands for any text. Repeat it to require several."`
	History    bool            `env:"STATEMILL_FIND_HISTORY" help:"Search the older versions too, and say from when until when each instance matched."`
	Secret     bool            `env:"STATEMILL_FIND_SECRET" help:"Read a value from standard input, and list the versions whose raw state holds it. This needs an admin token."`
	Workspaces pattern.Pattern `env:"STATEMILL_FIND_WORKSPACES" default:"*" placeholder:"GLOB" help:"Search only these workspaces, such as acme/prod-*."`
	listing
}

func (*findCmd) Help() string {
	return "It searches each workspace's current version, unless you give --history. Only --secret matches a sensitive value.\n\n" + example(
		"statemill find i-0abc123def4567890 --history",
		"statemill find --type aws_db_instance --workspaces 'acme/prod-*' --json",
		"statemill find --type aws_instance --where 'instance_type=t2.*' --where tags.Team=payments",
		"pbpaste | statemill find --secret",
	)
}

func (c *findCmd) Run(ctx context.Context, g *globals, console *command.Console) error {
	search := api.Search{ID: c.ID, Type: c.Type, Provider: c.Provider, Where: c.Where, Workspaces: c.Workspaces, History: c.History}
	isEmpty := c.ID == "" && c.Type == "" && c.Provider == "" && len(c.Where) == 0
	switch {
	case c.Secret && !isEmpty:
		return command.Usagef("--secret reads the value from standard input, which keeps it out of your shell's history, and goes only with --workspaces")
	case c.Secret:
		return c.findSecret(ctx, g, console)
	case isEmpty:
		return command.Usagef("say what to find: an ID or ARN, --type, --provider or --where")
	}
	if _, err := inspect.NewMatcher(search); err != nil {
		return command.Usagef("--where: %v", err)
	}
	client, err := g.client()
	if err != nil {
		return err
	}
	matches, gaps := 0, display.Gaps{Console: console, Format: "%s was not fully searched: %s", Limit: math.MaxInt}
	if c.History {
		gaps.Limit = display.ShownGaps
	}
	for found, err := range client.Find(ctx, search) {
		switch {
		case err != nil:
		case found.Skipped != "":
			gaps.Add(found.Workspace, found.Skipped)
			continue
		default:
			err = display.Line(console.Out, c.JSON, found, display.Found)
		}
		if err != nil {
			return err
		}
		matches++
	}
	gaps.Finish()
	if matches == 0 {
		console.Notef("%s", c.describeMiss(gaps.Count > 0))
	}
	return nil
}

func (c *findCmd) describeMiss(hasGaps bool) string {
	miss := "no instance matches"
	switch {
	case hasGaps:
		miss = "nothing matches in what could be searched"
	case c.Type == "" && c.Provider == "" && len(c.Where) == 0:
		miss = "no instance has that ID or ARN. To search by type or provider, use --type or --provider"
	}
	if c.History {
		return miss + ". The older versions were searched too"
	}
	return miss + ". The older versions were not searched; --history does that"
}
