package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/alecthomas/kong"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/helpers/printable"
	"github.com/statemill/statemill/internal/server/wiring"
	"github.com/statemill/statemill/internal/terraform/statecrypt"
	"github.com/statemill/statemill/internal/terraform/workdir"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

type showCmd struct {
	State       string                  `arg:"" optional:"" help:"The raw state, or - for standard input (default: terraform.tfstate, or that of the selected workspace)."`
	Versions    versionFlags            `embed:""`
	Report      string                  `placeholder:"FILE" help:"Write a JSON report of the schemas used, and how well they fit. With --redact, it also lists what was hidden and why."`
	Redact      bool                    `help:"Null the sensitive values, their copies, and the secrets that anyone would recognise."`
	MinFidelity *jsonstate.Fidelity     `enum:"exact,inferred,partial" help:"Print nothing, and fail, below this fidelity: ${enum} (default: inferred with --redact, and otherwise partial). The variable cannot lower the default."`
	Provider    providerFlags           `embed:""`
	Storage     wiring.Storage          `embed:""`
	Encryption  wiring.StatePassphrases `embed:""`
}

func (*showCmd) Help() string {
	return "In a working folder it uses the lock file. An installed provider whose schema is not cached is checked against that, and run once.\n\n" +
		example("statemill show", "terraform state pull | statemill show -")
}

func (c *showCmd) Run(ctx context.Context, g *globals, console *command.Console, call *kong.Context) error {
	if c.State == "" {
		c.State = workdir.State()
		if _, err := os.Stat(c.State); err != nil {
			return fmt.Errorf("there is no %s here. Name a state file or, for a remote backend, run: terraform state pull | statemill show -", c.State)
		}
	}
	if sameFile(c.Report, c.State) {
		return command.Usagef("--report names the state itself, which it would overwrite")
	}
	c.Versions.LockFile = cmp.Or(c.Versions.LockFile, workdir.FindLockFile(c.State))
	pins, err := c.Versions.pins()
	if err != nil {
		return err
	}
	state, decrypted, err := c.read(ctx, console)
	if err != nil {
		return err
	}
	cache, err := g.localSchemas(ctx, c.Storage)
	if err != nil {
		return err
	}
	f := c.Provider.fetcher(cache, replaceFlag{}, console)
	// Standard output is for the JSON state alone.
	f.Done = func(e schemacache.Entry) { console.Notef("%s", display.Cached(e)) }
	opts := schemacache.RenderOptions{Pins: pins, Redact: c.Redact, ListHidden: c.Report != "", MinFidelity: c.minFidelity(call)}
	report, err := f.Render(ctx, cache.Cache, console.Out, state, c.Versions.LockFile, opts)
	if _, refused := errors.AsType[*jsonstate.Error](err); refused && c.State != "-" {
		return fmt.Errorf("%s: %w", c.State, err)
	}
	if report == nil {
		return err
	}
	for _, warning := range display.FidelityWarnings(report, display.AdviceContext{State: c.State, Encrypted: decrypted, ServerSet: g.Server != ""}) {
		console.Notef("%s", warning)
	}
	if errors.Is(err, jsonstate.ErrFidelity) && c.Redact && report.Fidelity == jsonstate.Partial {
		err = fmt.Errorf("%w. Redaction nulls what no schema describes. To accept the nulls, give --min-fidelity partial", err)
	}
	return errors.Join(err, c.writeReport(report))
}

// minFidelity lets only the flag lower the default. Its variable is also serve's, so it may have been set for publishing.
func (c *showCmd) minFidelity(call *kong.Context) jsonstate.Fidelity {
	standard := api.DefaultMinFidelity(c.Redact)
	onCommandLine := slices.ContainsFunc(call.Path, func(p *kong.Path) bool { return p.Flag != nil && p.Flag.Name == "min-fidelity" })
	if c.MinFidelity != nil && (onCommandLine || c.MinFidelity.AtLeast(standard)) {
		return *c.MinFidelity
	}
	return standard
}

// read returns the state, decrypted if need be.
func (c *showCmd) read(ctx context.Context, console *command.Console) (state []byte, decrypted bool, _ error) {
	passphrases, err := c.Encryption.Passphrases()
	if err != nil {
		return nil, false, err
	}
	state, err = readInput(console, c.State)
	if err != nil || passphrases == nil || !statecrypt.IsEncrypted(state) {
		return state, false, err
	}
	if state, err = passphrases.Decrypt(ctx, state); err != nil && c.State != "-" {
		err = fmt.Errorf("%s: %w", c.State, err)
	}
	return state, true, err
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func (c *showCmd) writeReport(report *jsonstate.Report) error {
	if c.Report == "" {
		return nil
	}
	flagged, _ := versionFlags{Pin: c.Versions.Pin}.pins() // Run has checked them.
	for n := range report.Providers {
		p := &report.Providers[n]
		if flagged[p.Provider] != "" {
			p.PinSource = "flag"
		} else if info, err := os.Stat(c.Versions.LockFile); p.Pinned != "" && err == nil {
			p.PinSource, p.PinTime = "lock_file", info.ModTime().UTC().Format(time.RFC3339)
		}
	}
	text, err := json.MarshalIndent(report, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(c.Report, append(printable.JSON(text), '\n'), 0o600)
}
