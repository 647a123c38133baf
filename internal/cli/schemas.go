package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"text/tabwriter"

	"github.com/statemill/statemill/internal/command"
	"github.com/statemill/statemill/internal/wiring"
	"github.com/statemill/statemill/pkg/schemacache"
)

type schemasCmd struct {
	Storage wiring.Storage `embed:""`

	Import schemasImportCmd `cmd:"" help:"Cache the output of terraform providers schema -json."`
	List   schemasListCmd   `cmd:"" help:"List the cached provider versions."`
}

type schemasImportCmd struct {
	File     string       `arg:"" help:"The output of terraform providers schema -json, or - for standard input."`
	Versions versionFlags `embed:""`
	Replace  bool         `help:"Accept a different schema for a version that is already cached."`
}

// Help is the text beneath the summary in --help.
func (*schemasImportCmd) Help() string {
	return "The file does not say which versions it describes, so give the lock file or pins.\n\nExample:\n\n  " + importCommand
}

func (c *schemasImportCmd) Run(ctx context.Context, g *globals, parent *schemasCmd, console *command.Console) error {
	pins, err := c.Versions.pins()
	if err != nil {
		return err
	}
	dump, err := readInput(console, c.File)
	if err != nil {
		return err
	}
	source := "import"
	if c.File != "-" {
		source += " " + filepath.Base(c.File)
	}
	cache, err := g.localSchemas(ctx, parent.Storage)
	if err != nil {
		return err
	}
	entries, err := cache.Import(ctx, dump, schemacache.ImportOptions{Pins: pins, Source: source, Replace: c.Replace})
	if err != nil {
		return err
	}
	if len(entries) == 0 {
		console.Notef("the file has only the built-in provider, which needs no import")
	}
	for _, e := range entries {
		outcome := "already cached"
		if e.Changed {
			outcome = "cached"
		}
		fmt.Fprintf(console.Out, "%s %s: %s (%s)\n", e.Provider, e.Version, outcome, counted(e.Types, "type"))
	}
	return nil
}

type schemasListCmd struct {
	JSON bool `name:"json" help:"Print one JSON object per line."`
}

// Help is the text beneath the summary in --help.
func (*schemasListCmd) Help() string {
	return "SIZE is what a version added to the cache, beyond the types that it shares with others.\n\nExample:\n\n  statemill schemas list --json"
}

func (c *schemasListCmd) Run(ctx context.Context, g *globals, parent *schemasCmd, console *command.Console) error {
	cache, err := g.localSchemas(ctx, parent.Storage)
	if err != nil {
		return err
	}
	entries, err := cache.List(ctx)
	if err != nil {
		return err
	}
	if c.JSON {
		lines := json.NewEncoder(console.Out)
		for _, e := range entries {
			if err := lines.Encode(e); err != nil {
				return err
			}
		}
		return nil
	}
	if len(entries) == 0 {
		console.Notef("no schemas are cached. To add those of a working folder: %s", importCommand)
		return nil
	}
	table := tabwriter.NewWriter(console.Out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "PROVIDER\tVERSION\tTYPES\tSIZE\tSOURCE")
	for _, e := range entries {
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\n", e.Provider, e.Version, e.Types, command.Size(e.Size), terminalSafe(e.Source))
	}
	return table.Flush()
}
