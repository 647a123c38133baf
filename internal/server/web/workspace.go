package web

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

// heading is what every view of one workspace starts with.
type heading struct {
	api.Workspace
	Tab string
}

func exists(ws api.Workspace) bool { return ws.Latest != nil || ws.Lock != nil || ws.Damage != "" }

func (s *Site) heading(ctx context.Context, ws events.Workspace, tab string) (heading, error) {
	if err := s.requireLedger(); err != nil {
		return heading{}, err
	}
	described, err := s.Status.Workspace(ctx, ws)
	if err == nil && !exists(described) {
		err = api.NotFound("%s has no versions", ws)
	}
	return heading{described, tab}, err
}

// IsCurrent takes a version's ID.
func (h heading) IsCurrent(id string) bool { return h.Latest != nil && h.Latest.ID == id }

func (h heading) page(template, title string, data any) Page {
	return Page{template: template, Title: title + h.Name.String(), Section: "workspaces", Data: data}
}

// find is status.Reader.Find for what a person types, which may also be a bare serial. The default is the current version.
func (s *Site) find(ctx context.Context, ws events.Workspace, ref string) (record.Version, error) {
	ref = cmp.Or(strings.TrimSpace(ref), api.Latest)
	v, err := s.Status.Find(ctx, ws, ref)
	if _, notNumber := strconv.ParseUint(ref, 10, 63); notNumber == nil && api.StatusOf(err) == http.StatusNotFound {
		return s.Status.Find(ctx, ws, "serial:"+ref)
	}
	return v, err
}

// browsed is the version that a view shows the contents of.
type browsed struct {
	heading
	// Version is nil if the workspace has none, or if its record is damaged.
	Version *api.Version
	// Link is the version's ID for links to other views, or "" if the visitor asked for the current one.
	Link string
	// Unreadable says why the version's contents cannot be shown.
	Unreadable string
}

// browse calls use with the state of the version that the parameter version names, if that can be read.
func (s *Site) browse(ctx context.Context, r Request, b *browsed, use func(*jsonstate.State) error) (err error) {
	ref := r.Query.Get("version")
	if b.heading, err = s.heading(ctx, r.Workspace, "contents"); err != nil || b.Latest == nil && ref == "" {
		return err
	}
	v, err := s.find(ctx, r.Workspace, ref)
	if err == nil {
		b.Version, err = s.describe(ctx, b.heading, v)
	}
	if ref != "" {
		b.Link = v.ID
	}
	if err == nil {
		err = s.History.Open(ctx, v, use)
	}
	switch refusal, refused := errors.AsType[*jsonstate.Error](err); {
	case refused:
		b.Unreadable = refusal.Message
	case catalog.IsDamage(err), errors.As(err, new(*schemacache.DamageError)):
		b.Unreadable = catalog.DescribeDamage(err)
	default:
		return err
	}
	return nil
}

func (s *Site) describe(ctx context.Context, h heading, v record.Version) (*api.Version, error) {
	if h.IsCurrent(v.ID) {
		return h.Latest, nil
	}
	view, err := s.Status.View(ctx, v.Workspace)
	if err != nil {
		return nil, err
	}
	described, err := view.Describe(ctx, v)
	if err == nil {
		described.Aside, err = s.Status.IsAside(ctx, v)
	}
	return &described, err
}
