package maintenance_test

import (
	"bytes"
	"fmt"
	"regexp"
	"testing"

	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/record"
)

// The first release wrote records with no checksum, so a changed digit leaves one that can still be decoded.
func TestAChangedDigitInAHeadRecordWithNoChecksumNeverBringsBackAnOlderHead(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t), t.Context()
	heads := map[fixture]record.Version{}
	for _, field := range []string{
		`"number":(3)`, `"serial":(3)`, `"size":(\d)`, `"sha256":"\D*(\d)`, `"md5":"\D*(\d)`,
		`"time":"(2)`, `"time":"\d\d(\d)`, `"time":"\d+-(\d)`, `"time":"[^.]+\.(\d)`, `"workspace":"acme/(\d)`,
	} {
		for _, change := range []int{-2, -1, 1} {
			f := f
			f.ws.Name = fmt.Sprint("5-", len(heads))
			f.addLive(1)
			f.addLive(2)
			heads[f] = f.addLive(3)
			key := f.keys("/versions/" + heads[f].ID)[0]
			data, err := f.Blobs.Get(ctx, key)
			must(t, err)
			data = append(data[:bytes.LastIndex(data, []byte(`,"crc32"`))], '}')
			digit := &data[regexp.MustCompile(field).FindSubmatchIndex(data)[2]]
			*digit = '0' + byte((int(*digit-'0')+10+change)%10)
			must(t, f.Blobs.Put(ctx, key, data))
		}
	}

	f.Conn = ledgertest.Connect(t)
	_, err := f.recover()
	must(t, err)
	for f, want := range heads {
		// A higher number looks like the loss of the version before, until the operator accepts that.
		if head := f.head().Version; head != nil && head.Number > want.Number {
			repaired, err := f.verifier().RepairWorkspace(ctx, f.ws, true)
			if err != nil || len(repaired.Findings) != 1 || !repaired.Findings[0].Repaired {
				t.Errorf("got %+v, %v; want the gap repaired", repaired, err)
			}
		}
		head := f.head().Version
		if head == nil || head.ID != want.ID || catalog.Position(*head) != catalog.Position(want) || head.MD5 != want.MD5 {
			t.Errorf("the head is %+v, want %+v", head, want)
			continue
		}
		raw, err := f.Catalog.ReadRaw(ctx, *head)
		must(t, err)
		equal(t, "the head's state", string(raw), string(ledgertest.State("lineage", 3, "secret")))
		equal(t, "the ledger", f.ledgerSerials(), []uint64{1, 2, 3})
	}
	f.wantNoFindings()
}

// Where the first release rendered a version that a later one took in, the record has fewer fields than the ledger's copy.
func TestARecordThatLacksLaterFieldsIsWhole(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	short := f.addLive(1)
	f.addRender(short)
	full := short
	full.Author, full.Labels = record.Author{Token: "ci"}, map[string]string{"commit": "abc"}
	must(t, f.Catalog.ReplaceVersion(t.Context(), full))
	f.wantNoFindings()

	must(t, f.Catalog.ReplaceVersion(t.Context(), short))
	must(t, f.Ledger.Reset(t.Context()))
	must(t, f.Ledger.Restore(t.Context(), f.ws, []record.Version{full}, nil))
	f.wantNoFindings()
}
