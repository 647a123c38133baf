package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/server/wiring"
	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/record"
)

type exportCmd struct {
	Workspaces  pattern.Pattern `arg:"" default:"*" help:"The workspaces, such as acme/prod or acme/prod-* (default: all of them)."`
	To          string          `env:"STATEMILL_EXPORT_TO" placeholder:"DIR|URL" help:"Write files to this folder, or s3://, gs:// or azblob:// URL."`
	Resources   bool            `env:"STATEMILL_EXPORT_RESOURCES" help:"Write one resource instance per line, to standard output unless --to is given."`
	Parquet     bool            `env:"STATEMILL_EXPORT_PARQUET" help:"With --resources and --to, write Parquet files, for DuckDB, Athena or BigQuery."`
	AllVersions bool            `env:"STATEMILL_EXPORT_ALL_VERSIONS" help:"Export every version, and not only the latest."`
	Unredacted  bool            `env:"STATEMILL_EXPORT_UNREDACTED" help:"Keep the secrets in."`
}

func (*exportCmd) Help() string {
	return example("statemill export --to states", "statemill export acme/prod --all-versions --to s3://audit/states",
		"statemill export --resources | jq -r .type | sort | uniq -c", "statemill export --resources --parquet --to s3://analytics/resources")
}

// exportWidth is how many files are written at once.
const exportWidth = 4

func (c *exportCmd) Run(ctx context.Context, g *globals, console *command.Console) error {
	if c.To == "" && !c.Resources {
		return command.Usagef("give --to DIR or --to URL for files, or --resources for lines on standard output")
	}
	if c.Parquet && (c.To == "" || !c.Resources) {
		return command.Usagef("--parquet needs --resources, and --to DIR or --to URL")
	}
	client, err := g.client()
	if err != nil {
		return err
	}
	job := export{exportCmd: c, client: client, console: console, names: map[string]bool{}}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(1)
	if c.To != "" {
		if job.target, err = (wiring.Storage{BlobURL: c.To}).OpenBlobs(ctx, g.DataDir); err != nil {
			return fmt.Errorf("--to: %w", err)
		}
		defer job.target.Close()
		group.SetLimit(exportWidth)
	}
	listErr := job.start(ctx, group)
	// A failed write also ends the listing, so its error is the cause.
	if err := group.Wait(); err != nil {
		return err
	}
	if listErr != nil {
		return listErr
	}
	return job.finish()
}

// export is one run of the command.
type export struct {
	*exportCmd
	client  *client.Client
	console *command.Console
	// target is nil for standard output.
	target *blobstore.Store
	// names holds the names that are taken, in lower case.
	names   map[string]bool
	written atomic.Int64
	// skipped counts the versions with no JSON state, and unrendered those of them that could have it.
	skipped, unrendered atomic.Int64
}

func (e *export) start(ctx context.Context, group *errgroup.Group) error {
	for ws, err := range e.client.Matching(ctx, e.Workspaces) {
		if err != nil {
			return err
		}
		if ws.DeletedAtSource && !e.AllVersions {
			e.console.Notef("%s was deleted at its source, so what it lists may no longer exist", ws.Name)
		}
		for v, err := range e.versions(ctx, ws) {
			if err != nil {
				return err
			}
			// The server makes redacted JSON state from the raw state, so damage to the stored one may not matter.
			if v.Render.Status != api.Rendered && (e.Unredacted || v.Render.Reason != record.ReasonDamaged) {
				e.skip(v)
				continue
			}
			name := e.name(v)
			group.Go(func() error {
				err := e.write(ctx, v, name)
				if errors.As(err, new(unreadableError)) && ctx.Err() == nil {
					v.Render = api.Render{Status: api.RenderFailed, Message: err.Error()}
					e.skip(v)
					return nil
				}
				if err != nil {
					return fmt.Errorf("exporting %s@%s: %w", v.Workspace, v.ID, err)
				}
				e.written.Add(1)
				return nil
			})
		}
	}
	return nil
}

func (e *export) versions(ctx context.Context, ws api.Workspace) iter.Seq2[api.Version, error] {
	if e.AllVersions {
		return e.client.Versions(ctx, ws.Name)
	}
	return iters.Of([]api.Version{*ws.Latest}, nil)
}

func (e *export) skip(v api.Version) {
	why := v.Render.Message
	if v.Render.Status == api.RenderPending {
		why = "it is not rendered yet"
	}
	e.console.Notef("skipped %s@%s: %s", v.Workspace, v.ID, why)
	e.skipped.Add(1)
	if v.Render.Status != api.RenderUnsupported {
		e.unrendered.Add(1)
	}
}

func (e *export) name(v api.Version) string {
	name := v.Workspace.String()
	if e.AllVersions {
		name += fmt.Sprintf("/%s-serial-%d-%s", v.Time.UTC().Format("20060102T150405Z"), v.Serial, v.ID)
	}
	// On some disks, acme/Prod would overwrite acme/prod.
	if e.names[strings.ToLower(name)] {
		name += "." + v.ID
	}
	e.names[strings.ToLower(name)] = true
	switch {
	case e.Parquet:
		return name + ".parquet"
	case e.Resources:
		return name + ".jsonl"
	default:
		return name + ".json"
	}
}

// unreadableError means that the server could not give one version whole, so that the others are still worth exporting.
type unreadableError struct{ error }

func (e *export) write(ctx context.Context, v api.Version, name string) error {
	body, err := e.client.JSON(ctx, v.Workspace, v.ID, !e.Unredacted)
	if status := api.StatusOf(err); status == http.StatusInternalServerError || status == http.StatusNotFound {
		return unreadableError{err}
	}
	if err != nil {
		return err
	}
	defer body.Close()
	err = e.copy(ctx, v, name, body)
	// Standard output may have half a line by now, so nothing more can follow there.
	if err != nil && e.target != nil && errors.Is(err, io.ErrUnexpectedEOF) {
		return unreadableError{errors.New("the server broke off its JSON state; `statemill verify` finds any damage")}
	}
	return err
}

func (e *export) copy(ctx context.Context, v api.Version, name string, doc io.Reader) error {
	switch {
	case e.target == nil:
		return writeResourceLines(e.console.Out, v, doc)
	case e.Resources:
		write := writeResourceLines
		if e.Parquet {
			write = writeResourceParquet
		}
		r, w := io.Pipe()
		defer r.Close()
		go func() { w.CloseWithError(write(w, v, doc)) }()
		return e.target.Write(ctx, name, r)
	default:
		return e.target.Write(ctx, name, doc)
	}
}

func (e *export) finish() error {
	written := int(e.written.Load())
	if written+int(e.skipped.Load()) == 0 {
		return fmt.Errorf("no workspace matches %s; `statemill status` lists them", e.Workspaces)
	}
	if e.target != nil {
		form := "redacted"
		if e.Unredacted {
			form = "secrets included"
		}
		e.console.Notef("wrote %s (%s)", display.Count(written, "file"), form)
	}
	if unrendered := int(e.unrendered.Load()); unrendered > 0 {
		return fmt.Errorf("the export lacks %s with no JSON state; see `statemill status`", display.Count(unrendered, "version"))
	}
	return nil
}
