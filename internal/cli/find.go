package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/helpers/printable"
	"github.com/statemill/statemill/internal/query/inspect"
	"github.com/statemill/statemill/pkg/events"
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
	encoder := json.NewEncoder(printable.JSONWriter(console.Out))
	encoder.SetEscapeHTML(false)
	matches, gaps := 0, gapNotes{console: console, format: "%s was not fully searched: %s", limit: math.MaxInt}
	if c.History {
		gaps.limit = shownGaps
	}
	for found, err := range client.Find(ctx, search) {
		switch {
		case err != nil:
		case found.Skipped != "":
			gaps.add(found.Workspace, found.Skipped)
			continue
		case c.JSON:
			err = encoder.Encode(found)
		default:
			// A table would print nothing until the search had ended.
			_, err = fmt.Fprintln(console.Out, foundLine(found))
		}
		if err != nil {
			return err
		}
		matches++
	}
	gaps.finish()
	if matches == 0 {
		console.Notef("%s", c.describeMiss(gaps.count > 0))
	}
	return nil
}

func foundLine(found api.Found) string {
	title := api.Change{Address: found.Address, DeposedKey: found.DeposedKey}.Title()
	line := fmt.Sprintf("%s\t%s\t%s", found.Workspace, printable.Escape(title), printable.Escape(cmp.Or(found.ID, found.ARN, "-")))
	switch {
	case found.Since.IsZero():
		return line
	case found.Until.IsZero():
		return line + "\t" + timestamp(found.Since) + "\tnow"
	default:
		return line + "\t" + timestamp(found.Since) + "\t" + timestamp(found.Until)
	}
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

// shownGaps is how many notes on what an answer lacks are printed, since an index that is being built has one for each workspace.
const shownGaps = 20

// gapNotes tells the user where an answer may be incomplete.
type gapNotes struct {
	console *command.Console
	// format takes a workspace and the reason.
	format       string
	limit, count int
}

// add takes the zero workspace for a reason that holds for all of them.
func (g *gapNotes) add(ws events.Workspace, reason string) {
	g.count++
	switch {
	case ws == events.Workspace{}:
		g.console.Notef("%s", reason)
	case g.count <= g.limit:
		g.console.Notef(g.format, ws, reason)
	}
}

func (g *gapNotes) finish() {
	if g.count > g.limit {
		g.console.Notef("there are %d more such notes; --workspaces narrows them down", g.count-g.limit)
	}
}
