package catalog_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/statemill/statemill/internal/store/blobstore/keyring"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/internal/store/streams"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

func TestWhatCountsAsDamage(t *testing.T) {
	t.Parallel()
	_, newerFormat := record.Decode[record.Version]([]byte(`{"format":99,"value":{}}`))
	for name, c := range map[string]struct {
		err            error
		damage, schema bool
	}{
		"a missing blob":        {err: fs.ErrNotExist, damage: true},
		"a corrupt blob":        {err: record.ErrCorrupt, damage: true},
		"data that NATS lost":   {err: streams.ErrLost, damage: true},
		"a damaged schema":      {err: &schemacache.DamageError{}, damage: true, schema: true},
		"a missing key":         {err: keyring.ErrMissing},
		"a newer format":        {err: newerFormat},
		"a deleted version":     {err: catalog.ErrDeleted},
		"an ID that is taken":   {err: catalog.ErrOtherBytes},
		"a state that is wrong": {err: &jsonstate.Error{Code: jsonstate.CodeEncrypted}},
		"a refused read":        {err: fs.ErrPermission},
		"a broken connection":   {err: io.ErrUnexpectedEOF},
		"a slow store":          {err: context.DeadlineExceeded},
		"NATS being down":       {err: nats.ErrNoResponders},
		"a lost race":           {err: streams.ErrConflict},
	} {
		err := fmt.Errorf("reading: %w", c.err)
		damage, schema, dropped := catalog.IsDamage(err), catalog.IsSchemaDamage(err), catalog.UnlessDamage(err) == nil
		if damage != c.damage || dropped != c.damage || schema != c.schema {
			t.Errorf("%s: damage %t, to a schema %t, dropped by UnlessDamage %t", name, damage, schema, dropped)
		}
	}
	if catalog.IsDamage(nil) {
		t.Error("no error counts as damage")
	}
}
