package cli

import (
	"context"
	"fmt"
	"iter"
	"path/filepath"
	"strconv"

	"github.com/statemill/statemill/internal/command"
	"github.com/statemill/statemill/internal/wiring"
	"github.com/statemill/statemill/pkg/schemacache"
)

type schemasCmd struct {
	Storage wiring.Storage `embed:""`

	Import schemasImportCmd `cmd:"" help:"Cache the output of terraform providers schema -json."`
	List   schemasListCmd   `cmd:"" help:"List the cached provider versions."`
}

// schemaStore is the server's cache if a server is set, and the local one if not.
type schemaStore interface {
	ImportSchemas(ctx context.Context, dump []byte, opts schemacache.ImportOptions) ([]schemacache.Entry, error)
	Schemas(ctx context.Context) iter.Seq2[schemacache.Entry, error]
}

func (c *schemasCmd) open(ctx context.Context, g *globals) (schemaStore, error) {
	if g.Server != "" {
		return g.client()
	}
	cache, err := g.localSchemas(ctx, c.Storage)
	return localStore{cache}, err
}

type localStore struct{ cache *schemacache.Cache }

func (s localStore) ImportSchemas(ctx context.Context, dump []byte, opts schemacache.ImportOptions) ([]schemacache.Entry, error) {
	return s.cache.Import(ctx, dump, opts)
}

func (s localStore) Schemas(ctx context.Context) iter.Seq2[schemacache.Entry, error] {
	entries, err := s.cache.List(ctx)
	if err != nil {
		return func(yield func(schemacache.Entry, error) bool) { yield(schemacache.Entry{}, err) }
	}
	return each(entries)
}

type schemasImportCmd struct {
	File     string       `arg:"" help:"The output of terraform providers schema -json, or - for standard input."`
	Versions versionFlags `embed:""`
	Replace  bool         `help:"Accept a different schema for a version that is already cached."`
}

func (*schemasImportCmd) Help() string {
	return "The file does not say which versions it describes, so give the lock file or pins.\n\n" + example(importCommand)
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
	store, err := parent.open(ctx, g)
	if err != nil {
		return err
	}
	entries, err := store.ImportSchemas(ctx, dump, schemacache.ImportOptions{Pins: pins, Source: source, Replace: c.Replace})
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

type schemasListCmd struct{ listing }

func (*schemasListCmd) Help() string {
	return "SIZE is what a version added to the cache, beyond the types that it shares with others.\n\n" + example("statemill schemas list --json")
}

func (c *schemasListCmd) Run(ctx context.Context, g *globals, parent *schemasCmd, console *command.Console) error {
	store, err := parent.open(ctx, g)
	if err != nil {
		return err
	}
	n, err := printList(console.Out, c.listing, store.Schemas(ctx), "PROVIDER\tVERSION\tTYPES\tSIZE\tSOURCE", func(e schemacache.Entry) []string {
		return []string{e.Provider, e.Version, strconv.Itoa(e.Types), command.Size(e.Size).String(), e.Source}
	})
	if err == nil && n == 0 {
		console.Notef("no schemas are cached. To add those of a working folder: %s", importCommand)
	}
	return err
}
