package cli

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/server/wiring"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/terraform/schemafetch"
	"github.com/statemill/statemill/pkg/schemacache"
)

type schemasCmd struct {
	Storage wiring.Storage `embed:""`

	Add    schemasAddCmd    `cmd:"" help:"Cache the schemas of installed providers."`
	Sync   schemasSyncCmd   `cmd:"" help:"Upload a working folder's schemas to the server, and pin them for a workspace."`
	Fetch  schemasFetchCmd  `cmd:"" help:"Download providers from a registry or mirror, and cache their schemas."`
	Import schemasImportCmd `cmd:"" help:"Cache the output of terraform providers schema -json."`
	List   schemasListCmd   `cmd:"" help:"List the cached provider versions, and those that stored versions lack."`
	Delete schemasDeleteCmd `cmd:"" help:"Take a provider version out of the cache."`
}

// schemaStore is the server's cache if a server is set, and the local one if not.
type schemaStore interface {
	schemafetch.Store
	Fits(ctx context.Context, state []byte, only schemacache.Pins) ([]schemacache.Fit, error)
	DeleteSchema(ctx context.Context, provider, version string) error
	MissingSchemas(ctx context.Context) ([]api.MissingSchema, error)
}

// ProvideStore is called by the flag parser, for a subcommand that asks for a schemaStore.
func (c *schemasCmd) ProvideStore(ctx context.Context, g *globals) (schemaStore, error) {
	if g.Server != "" {
		return g.client(), nil
	}
	return g.localSchemas(ctx, c.Storage)
}

// localStore is the local cache as a schemaStore.
type localStore struct {
	*schemacache.Cache
	catalog *catalog.Catalog
}

func (s localStore) MissingSchemas(ctx context.Context) ([]api.MissingSchema, error) {
	return s.catalog.MissingSchemas(ctx, pattern.Set{"*"})
}

func (s localStore) ImportSchemas(ctx context.Context, dump []byte, opts schemacache.ImportOptions) ([]schemacache.Entry, error) {
	return s.Import(ctx, dump, opts)
}

func (s localStore) DeleteSchema(ctx context.Context, provider, version string) error {
	return s.Delete(ctx, provider, version)
}

func (s localStore) Schemas(ctx context.Context) iter.Seq2[schemacache.Entry, error] {
	return iters.Of(s.List(ctx))
}

type replaceFlag struct {
	Replace bool `help:"Accept a different schema for a version that is already cached."`
}

type schemasImportCmd struct {
	File     string       `arg:"" help:"The output of terraform providers schema -json, or - for standard input."`
	Versions versionFlags `embed:""`
	Replace  replaceFlag  `embed:""`
}

func (*schemasImportCmd) Help() string {
	return "The file does not say which versions it describes, so give the lock file or pins.\n\n" + example(display.ImportCommand)
}

func (c *schemasImportCmd) Run(ctx context.Context, store schemaStore, console *command.Console) error {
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
	entries, err := store.ImportSchemas(ctx, dump, schemacache.ImportOptions{Pins: pins, Source: source, Replace: c.Replace.Replace})
	if err != nil {
		return err
	}
	if len(entries) == 0 {
		console.Notef("the file has only the built-in provider, which needs no import")
	}
	for _, e := range entries {
		fmt.Fprintln(console.Out, display.Cached(e))
	}
	return nil
}

type schemasDeleteCmd struct {
	Release string `arg:"" name:"address@version" help:"The provider and its version, as schemas list shows them."`
}

func (*schemasDeleteCmd) Help() string {
	return "The versions that were rendered with it are rendered again. If they need that release, or it is the newest, a server that fetches schemas " +
		"then takes it from its registry or mirror. On a server, this needs the role schemas for every workspace.\n\n" +
		example("statemill schemas delete hashicorp/aws@6.46.0")
}

func (c *schemasDeleteCmd) Run(ctx context.Context, store schemaStore, console *command.Console) error {
	address, version, _ := strings.Cut(c.Release, "@")
	r, err := schemafetch.ParseRelease(address, version)
	if err != nil {
		return command.Usagef("%v", err)
	}
	if r.Version == "" {
		return command.Usagef("give the version too, as in hashicorp/aws@6.46.0; `statemill schemas list` shows what is cached")
	}
	if err := store.DeleteSchema(ctx, r.Provider, r.Version); err != nil {
		return err
	}
	fmt.Fprintf(console.Out, "%s: deleted\n", r)
	return nil
}

type schemasListCmd struct{ listing }

func (*schemasListCmd) Help() string {
	return "SIZE is what a version added to the cache, beyond the types that it shares with others. " +
		"A second table has the schemas that stored versions lack.\n\n" + example("statemill schemas list --json")
}

func (c *schemasListCmd) Run(ctx context.Context, store schemaStore, console *command.Console) error {
	cached, err := iters.Collect(store.Schemas(ctx))
	err = display.List(console, c.JSON, iters.Of(cached, err), display.Table[schemacache.Entry]{
		Heading: "PROVIDER\tVERSION\tTYPES\tSIZE\tSOURCE",
		Empty:   "no schemas are cached. To add those of a working folder: statemill schemas add DIR",
		Row: func(e schemacache.Entry) []string {
			if e.Damaged {
				return []string{e.Provider, e.Version, "-", "-", "damaged; see `statemill verify`"}
			}
			return []string{e.Provider, e.Version, strconv.Itoa(e.Types), command.Size(e.Size).String(), e.Source}
		},
	})
	if err != nil {
		return err
	}
	missing, err := store.MissingSchemas(ctx)
	if err != nil || len(missing) == 0 {
		return err
	}
	if len(cached) > 0 && !c.JSON {
		fmt.Fprintln(console.Out)
	}
	rows := iters.Map(iters.Of(missing, nil), func(m api.MissingSchema) (*missingRow, error) { return &missingRow{m, true}, nil })
	err = display.List(console, c.JSON, rows, display.Table[missingRow]{
		Heading: "MISSING\tVERSION\tSTATE VERSIONS\tPARTIAL",
		Row: func(m missingRow) []string {
			return []string{m.Provider, cmp.Or(m.Version, "unknown"), strconv.Itoa(m.Versions), strconv.Itoa(m.Partial)}
		},
	})
	if lines := display.Fetching(missing); len(lines) > 0 {
		console.Notef("%s", strings.Join(lines, "\n"))
	}
	return err
}

// missingRow says in JSON which table it is from.
type missingRow struct {
	api.MissingSchema
	Missing bool `json:"missing"`
}
