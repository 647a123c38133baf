package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/statemill/statemill/internal/command"
	"github.com/statemill/statemill/internal/wiring"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

type showCmd struct {
	State       string             `arg:"" default:"terraform.tfstate" help:"The raw state, or - for standard input (default: ${default})."`
	Versions    versionFlags       `embed:""`
	Report      string             `placeholder:"FILE" help:"Write a JSON report of the schemas used, and how well they fit."`
	Redact      bool               `help:"Null every sensitive value, and every string that contains one."`
	MinFidelity jsonstate.Fidelity `enum:"exact,inferred,partial" default:"partial" help:"Print nothing, and fail, below this fidelity: ${enum}."`
	Storage     wiring.Storage     `embed:""`
}

func (*showCmd) Help() string {
	return example("terraform state pull | statemill show - --lock-file .terraform.lock.hcl")
}

func (c *showCmd) Run(ctx context.Context, g *globals, console *command.Console) error {
	if sameFile(c.Report, c.State) {
		return command.Usagef("--report names the state itself, which it would overwrite")
	}
	pins, err := c.Versions.pins()
	if err != nil {
		return err
	}
	state, err := readInput(console, c.State)
	if err != nil {
		return err
	}
	cache, err := g.localSchemas(ctx, c.Storage)
	if err != nil {
		return err
	}
	report, err := cache.Render(ctx, console.Out, state, schemacache.RenderOptions{
		Pins: pins, Redact: c.Redact, MinFidelity: c.MinFidelity,
	})
	if _, refused := errors.AsType[*jsonstate.Error](err); refused && c.State != "-" {
		return fmt.Errorf("%s: %w", c.State, err)
	}
	if report == nil {
		return err
	}
	for _, warning := range fidelityWarnings(report) {
		console.Notef("%s", warning)
	}
	return errors.Join(err, c.writeReport(report))
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func (c *showCmd) writeReport(report *schemacache.Report) error {
	if c.Report == "" {
		return nil
	}
	text, err := json.MarshalIndent(report, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(c.Report, append(text, '\n'), 0o600)
}
