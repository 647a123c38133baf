package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/query/diff"
	"github.com/statemill/statemill/internal/query/status"
	"github.com/statemill/statemill/internal/server/wiring"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

type diffCmd struct {
	Old      string `arg:"" help:"A raw state file, - for standard input, or WORKSPACE@ID. The ID may be latest, latest~N or serial:N. Given alone, a workspace or a version shows its last change."`
	New      string `arg:"" optional:"" help:"The same, for the state to compare it with."`
	ExitCode bool   `help:"Exit with 1 if there are differences."`
	changeFormat
	Versions versionFlags   `embed:""`
	Storage  wiring.Storage `embed:""`
}

func (*diffCmd) Help() string {
	return "A sensitive value shows only that it changed. Two files need no server.\n\n" + example(
		"statemill diff acme/prod",
		"statemill diff terraform.tfstate.backup terraform.tfstate --lock-file .terraform.lock.hcl",
		"statemill diff acme/staging@latest acme/prod@latest --json",
	)
}

func (c *diffCmd) Run(ctx context.Context, g *globals, console *command.Console) error {
	changes, err := c.changes(ctx, g, console)
	if err != nil {
		return err
	}
	tally, err := c.printChanges(console, changes)
	if err == nil && c.ExitCode && tally.Total() > 0 {
		return command.ExitCode(1)
	}
	return err
}

func (f changeFormat) printChanges(console *command.Console, changes iter.Seq2[api.Change, error]) (tally diff.Tally, _ error) {
	out := f.printer(console.Out)
	for change, err := range changes {
		if err != nil {
			return tally, errors.Join(err, out.Flush())
		}
		tally.Count(change)
		if f.JSON {
			out.json(change)
		} else if change.MovedTo == "" {
			out.change(change)
		}
	}
	if !f.JSON {
		out.summary(tally)
	}
	if err := out.Flush(); err != nil {
		return tally, err
	}
	notePartial(console, tally)
	return tally, nil
}

func notePartial(console *command.Console, tally diff.Tally) {
	if tally.Partial > 0 {
		console.Notef("no cached schema fits %d of these instances, so what is undescribed counts as sensitive. `statemill schemas --help` says how to add one",
			tally.Partial)
	}
}

// operand is a file or, if stored is set, a version.
type operand struct {
	text   string
	stored *api.Ref
}

// parseOperand prefers a file, if one has a name like a version's.
func parseOperand(text string) (operand, error) {
	if _, err := os.Stat(text); text == "-" || !errors.Is(err, fs.ErrNotExist) {
		return operand{text: text}, nil
	}
	if ref, err := status.ParseRef(text); err == nil {
		return operand{text: text, stored: &ref}, nil
	}
	if _, err := events.ParseWorkspace(text); err == nil {
		return operand{}, fmt.Errorf("there is no file %s; for a workspace, write %[1]s@latest or %[1]s@ID", text)
	}
	return operand{}, fmt.Errorf("there is no file %s, and it is not a version such as acme/prod@latest", text)
}

func (c *diffCmd) changes(ctx context.Context, g *globals, console *command.Console) (iter.Seq2[api.Change, error], error) {
	if c.New == "" {
		return lastChange(ctx, g, c.Old)
	}
	if c.Old == "-" && c.New == "-" {
		return nil, command.Usagef("only one of the two states can come from standard input")
	}
	pins, err := c.Versions.pins()
	if err != nil {
		return nil, err
	}
	var operands [2]operand
	var client *client.Client
	for n, text := range []string{c.Old, c.New} {
		operands[n], err = parseOperand(text)
		if err == nil && operands[n].stored != nil {
			client, err = g.client()
		}
		if err != nil {
			return nil, err
		}
	}
	if operands[0].stored != nil && operands[1].stored != nil {
		return client.Diff(ctx, *operands[0].stored, *operands[1].stored), nil
	}

	cache, err := g.localSchemas(ctx, c.Storage)
	if err != nil {
		return nil, err
	}
	var sides [2]diff.Side
	var group errgroup.Group
	for n, o := range operands {
		group.Go(func() (err error) {
			var state *jsonstate.State
			if o.stored != nil {
				state, err = downloadHiding(ctx, client, cache.Cache, *o.stored)
			} else {
				state, err = prepareFile(ctx, console, cache.Cache, o.text, pins)
			}
			if err == nil {
				sides[n] = diff.All(state)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return diff.Changes(ctx, sides[0], sides[1]), nil
}

// lastChange compares a version, or a workspace's current one, with the version before it.
func lastChange(ctx context.Context, g *globals, text string) (iter.Seq2[api.Change, error], error) {
	if !strings.Contains(text, "@") {
		text += "@" + api.Latest
	}
	ref, err := status.ParseRef(text)
	if err != nil {
		return nil, command.Usagef("give two states to compare, or one workspace or version such as acme/prod or acme/prod@serial:5")
	}
	client, err := g.client()
	if err != nil {
		return nil, err
	}
	return client.Diff(ctx, api.Ref{}, ref), nil
}

func prepareFile(ctx context.Context, console *command.Console, cache *schemacache.Cache, name string, pins schemacache.Pins) (*jsonstate.State, error) {
	raw, err := readInput(console, name)
	if err != nil {
		return nil, err
	}
	state, err := cache.Prepare(ctx, raw, pins)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return state, nil
}

// downloadHiding returns a version's state, which also hides what its workspace's current version marks.
func downloadHiding(ctx context.Context, client *client.Client, cache *schemacache.Cache, ref api.Ref) (*jsonstate.State, error) {
	state, err := download(ctx, client, cache, ref)
	if err != nil || ref.ID == api.Latest {
		return state, err
	}
	current, err := download(ctx, client, cache, api.Ref{Workspace: ref.Workspace, ID: api.Latest})
	if _, neverRenders := errors.AsType[*jsonstate.Error](err); neverRenders {
		return state, nil
	}
	if err != nil {
		return nil, err
	}
	return state.Hiding(current.Secrets()), nil
}

func download(ctx context.Context, client *client.Client, cache *schemacache.Cache, ref api.Ref) (*jsonstate.State, error) {
	v, err := client.Version(ctx, ref.Workspace, ref.ID)
	if err != nil {
		return nil, err
	}
	body, err := client.Raw(ctx, v.Workspace, v.ID)
	if err != nil {
		return nil, fmt.Errorf("reading the raw state of %s, to compare it with a file: %w", ref, err)
	}
	defer body.Close()
	raw, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	state, err := cache.Prepare(ctx, raw, v.Pins)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ref, err)
	}
	return state, nil
}
