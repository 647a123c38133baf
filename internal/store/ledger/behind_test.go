package ledger_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/internal/store/streams"
	"github.com/statemill/statemill/pkg/events"
)

func TestALostHeadIsNoticedInAWorkspaceThatHadOnlyHistory(t *testing.T) {
	t.Parallel()
	env, ctx := ledgertest.New(t), t.Context()
	// History from a wrong clock sorts before the live version.
	for name, newest := range map[string]time.Time{"past": time.Now().AddDate(-1, 0, 0), "future": time.Now().AddDate(1, 0, 0)} {
		ws := events.Workspace{Org: "acme", Name: name}
		for n := range 130 {
			ledgertest.Must(t, env.Catalog.AddVersion(ctx, record.Version{Workspace: ws, ID: fmt.Sprint("h-", n), Time: newest.Add(-time.Duration(n) * time.Hour)}))
		}
		for range 2 {
			if head, err := env.Ledger.Head(ctx, ws); err != nil || len(head.Newer) != 1 || head.Newer[0].ID != "h-0" {
				t.Fatalf("%s: got %+v and %v", name, head, err)
			}
		}
		ledgertest.Must(t, env.Catalog.AddVersion(ctx, record.Version{Workspace: ws, ID: "v-lost", Number: 1, Time: time.Now()}))
		if _, err := env.Ledger.Head(ctx, ws); !errors.Is(err, streams.ErrLost) {
			t.Errorf("%s: got %v, want ErrLost", name, err)
		}
	}
}
