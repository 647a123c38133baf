package maintenance

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/helpers/retry"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/ledger"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/schemacache"
)

// recheckDelay is about how long a write or a deletion may leave a version half stored.
var recheckDelay = 250 * time.Millisecond

// Credentials are the stored tokens and trust rules.
type Credentials interface {
	Damaged(ctx context.Context) (tokens, rules []error, err error)
	DeleteDamaged(ctx context.Context) error
}

// Verifier checks and repairs everything that is stored.
type Verifier struct {
	Catalog *catalog.Catalog
	Schemas *schemacache.Cache
	Tokens  Credentials
	// Ledger is nil to check the blob store alone. Repair needs it.
	Ledger *ledger.Ledger
}

// Verify yields the findings for each workspace, and then for what they share. It changes nothing.
func (c Verifier) Verify(ctx context.Context) iter.Seq2[api.Verified, error] {
	return c.eachWorkspace(ctx, func() ([]api.Finding, error) {
		problems, err := lasting(ctx, c.checkShared)
		return findings(problems), err
	}, func(check *checker) ([]api.Finding, error) {
		problems, err := lasting(ctx, check.check)
		return findings(problems), err
	})
}

// eachWorkspace calls shared first, because a render depends on the schemas, and yields its findings last.
func (c Verifier) eachWorkspace(ctx context.Context, shared func() ([]api.Finding, error), each func(*checker) ([]api.Finding, error)) iter.Seq2[api.Verified, error] {
	return func(yield func(api.Verified, error) bool) {
		keys, err := c.keysInUse(ctx)
		if err != nil {
			yield(api.Verified{}, err)
			return
		}
		sharedFindings, errShared := shared()
		schemaDamage, errSchemas := c.Schemas.Verify(ctx)
		workspaces, errList := allWorkspaces(ctx, c.Ledger, c.Catalog)
		if err := cmp.Or(errShared, errSchemas, errList); err != nil {
			yield(api.Verified{}, err)
			return
		}
		for _, ws := range workspaces {
			check := &checker{workspace: workspace{c.Ledger, c.Catalog, ws}, readContent: true, schemasDamaged: len(schemaDamage) > 0}
			found, err := each(check)
			if err == nil && len(found) == 0 && check.count() == 0 {
				continue // Only a lock was ever stored, or the workspace was deleted.
			}
			if !yield(api.Verified{Workspace: ws, Versions: check.count(), Findings: found}, err) || err != nil {
				return
			}
		}
		yield(api.Verified{Findings: sharedFindings, Keys: keys}, nil)
	}
}

// count is the number of versions that the last check found.
func (c *checker) count() int {
	return len(slices.DeleteFunc(slices.Clone(c.stored.versions), func(v *version) bool { return v.files.Deleted }))
}

// allWorkspaces asks the ledger too, if there is one, because the blob store may have lost all of a workspace.
func allWorkspaces(ctx context.Context, l *ledger.Ledger, cat *catalog.Catalog) ([]events.Workspace, error) {
	all, err := iters.Collect(cat.Workspaces(ctx, events.Workspace{}))
	if err == nil && l != nil {
		var inLedger []events.Workspace
		inLedger, err = l.Workspaces(ctx)
		all = append(all, inLedger...)
	}
	slices.SortFunc(all, func(a, b events.Workspace) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(all), err
}

// lasting returns the problems that two checks in a row find, so that work that is under way is not taken for damage.
func lasting(ctx context.Context, check func(context.Context) ([]problem, error)) ([]problem, error) {
	first, err := check(ctx)
	if err != nil || len(first) == 0 {
		return nil, err
	}
	if err := retry.Sleep(ctx, recheckDelay); err != nil {
		return nil, err
	}
	seen := map[[2]string]bool{}
	for _, p := range first {
		seen[[2]string{p.VersionID, p.Command}] = true
	}
	second, err := check(ctx)
	return slices.DeleteFunc(second, func(p problem) bool { return !seen[[2]string{p.VersionID, p.Command}] }), err
}
