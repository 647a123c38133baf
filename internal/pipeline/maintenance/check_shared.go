package maintenance

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/schemacache"
)

// checkShared finds the problems in what belongs to no one workspace.
func (c Verifier) checkShared(ctx context.Context) (problems []problem, _ error) {
	w := workspace{ledger: c.Ledger, catalog: c.Catalog}
	for _, check := range []func(context.Context, workspace) ([]problem, error){c.checkNATS, c.checkTokens, c.checkSchemas, checkWebhooks, checkFailures, checkTombstones} {
		found, err := check(ctx, w)
		if err != nil {
			return nil, err
		}
		problems = append(problems, found...)
	}
	return problems, nil
}

func (c Verifier) checkNATS(ctx context.Context, w workspace) (problems []problem, _ error) {
	identity, err := c.Catalog.Identity(ctx)
	if catalog.UnlessDamage(err) != nil {
		return nil, err
	}
	if cause := cmp.Or(err, errors.New("the blob store's ID, in statemill.json, is missing")); identity == "" && c.Ledger == nil {
		problems = append(problems, needsRecovery("", cause))
	} else if identity == "" {
		problems = append(problems, w.repairable("", cause, "writes it again", func(ctx context.Context) error {
			return c.Catalog.SetIdentity(ctx, c.Ledger.Identity())
		}))
	}
	if c.Ledger == nil {
		return problems, nil
	}
	found, err := asRecovery(c.Ledger.Registers.Check(ctx))
	return append(problems, found...), err
}

func (c Verifier) checkTokens(ctx context.Context, w workspace) (problems []problem, _ error) {
	damage, ruleDamage, err := c.Tokens.Damaged(ctx)
	for _, cause := range ruleDamage {
		problems = append(problems, w.lost("", cause, fromBackup, "deletes the trust rule", c.Tokens.DeleteDamaged))
	}
	for _, cause := range damage {
		problems = append(problems, w.lost("", cause, fromBackup, "deletes the token", c.Tokens.DeleteDamaged))
	}
	return problems, err
}

func (c Verifier) checkSchemas(ctx context.Context, w workspace) (problems []problem, _ error) {
	damage, err := c.Schemas.Verify(ctx)
	for _, cause := range damage {
		if damaged, ok := errors.AsType[*schemacache.DamageError](cause); ok {
			problems = append(problems, w.lost("", cause, fromBackup, "removes that schema from the cache", func(ctx context.Context) error {
				return c.Catalog.DeletePrefix(ctx, damaged.IndexPrefix)
			}))
		}
	}
	return problems, err
}

func checkWebhooks(ctx context.Context, w workspace) ([]problem, error) {
	return iters.Collect(iters.Map(w.catalog.Webhooks(ctx), func(hook catalog.ListedWebhook) (*problem, error) {
		if hook.Damage == nil {
			return nil, nil
		}
		return new(w.lost("", hook.Damage, fromBackup, "deletes the webhook", func(ctx context.Context) error { return w.catalog.DeleteWebhook(ctx, hook.Name) })), nil
	}))
}

func checkFailures(ctx context.Context, w workspace) (problems []problem, _ error) {
	ids, err := w.catalog.FailureIDs(ctx)
	for _, id := range ids {
		f, recordErr := w.catalog.Failure(ctx, id)
		if f != nil && f.Stage != record.StageIngest {
			continue
		}
		event, eventErr := w.catalog.FailedEvent(ctx, *cmp.Or(f, &record.Failure{ID: id}))
		if err := cmp.Or(catalog.UnlessDamage(recordErr), catalog.UnlessDamage(eventErr)); err != nil {
			return nil, err
		}
		discard := func(ctx context.Context) error { return w.catalog.DeleteFailure(ctx, id) }
		switch {
		case f != nil && eventErr != nil:
			problems = append(problems, w.lost("", eventErr, fromBackup, "discards the refused event", discard))
		case f == nil && eventErr == nil:
			cause := cmp.Or(recordErr, fmt.Errorf("the refused event %s has no record", id))
			problems = append(problems, w.repairable("", cause, "lists it among the failed jobs again", func(ctx context.Context) error {
				header, _, _ := events.ReadPersist(bytes.NewReader(event)) // An event may have been refused for its header.
				return w.catalog.PutFailure(ctx, record.Failure{
					ID: id, Stage: record.StageIngest, Workspace: header.Workspace, Time: time.Now().UTC(),
					Reason: record.ReasonDamaged, Message: "the record of why this event was refused was lost",
				}, event)
			}))
		case recordErr != nil:
			// It was a render's, and the version's own result has the same reason.
			problems = append(problems, w.repairable("", recordErr, "removes it", discard))
		}
	}
	return problems, err
}

// checkTombstones writes a damaged one again with only its name, which is what a tombstone is for.
func checkTombstones(ctx context.Context, w workspace) ([]problem, error) {
	return iters.Collect(parallel.FlatMap(ctx, 1, w.catalog.DeletedWorkspaces(ctx), func(ctx context.Context, ws events.Workspace) ([]problem, error) {
		return iters.Collect(parallel.FlatMap(ctx, concurrency, w.catalog.DeletedIDs(ctx, ws), func(ctx context.Context, id string) ([]problem, error) {
			_, err := w.catalog.Tombstone(ctx, ws, id)
			if !catalog.IsDamage(err) {
				return nil, err
			}
			return []problem{w.repairable("", err, "writes it again", func(ctx context.Context) error {
				return w.catalog.PutTombstone(ctx, record.Version{Workspace: ws, ID: id})
			})}, nil
		}))
	}))
}
