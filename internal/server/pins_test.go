package server_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/server/servertest"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

func TestTheReportSaysWhereAPinCameFromAndWarnsOfAnOldOne(t *testing.T) {
	t.Parallel()
	const provider = "example.com/acme/thing"
	s, ws, ctx := servertest.New(t), events.Workspace{Org: "acme", Name: "prod"}, t.Context()
	s.StartRenderer(t)
	// Version 2 has dropped an attribute, so version 1 still fits what it writes.
	for version, more := range map[string]string{"1.0.0": `,"dropped":{"type":"string"}`, "2.0.0": ""} {
		dump := fmt.Appendf(nil, `{"format_version":"1.0","provider_schemas":{%q:{"resource_schemas":{"thing_a":{"version":0,"block":{"attributes":{"id":{"type":"string"}%s}}}}}}}`, provider, more)
		_, err := s.Client.ImportSchemas(ctx, dump, schemacache.ImportOptions{Pins: schemacache.Pins{provider: version}})
		ledgertest.Must(t, err)
	}
	serial := 0
	push := func(sent map[string]string) (v api.Version, p jsonstate.ProviderReport) {
		serial++
		written, err := s.Client.Persist(ctx, events.Persist{Workspace: ws, Providers: sent, State: fmt.Appendf(nil,
			`{"version":4,"serial":%d,"lineage":"l","resources":[{"mode":"managed","type":"thing_a","name":"a","provider":"provider[\"%s\"]","instances":[{"attributes":{"id":"x"}}]}]}`, serial, provider)})
		ledgertest.Must(t, err)
		ledgertest.Eventually(t, "it is rendered", func() bool {
			v, _ = s.Client.Version(ctx, ws, written.ID)
			return !v.Render.Pending()
		})
		body, err := s.Client.Report(ctx, ws, v.ID, false)
		ledgertest.Must(t, err)
		defer body.Close()
		var report jsonstate.Report
		ledgertest.Must(t, json.NewDecoder(body).Decode(&report))
		return v, report.Providers[0]
	}

	before := time.Now().UTC().Format(time.RFC3339)
	ledgertest.Must(t, s.Client.SetPins(ctx, ws, schemacache.Pins{provider: "1.0.0"}))
	v, p := push(nil)
	if p.PinSource != "workspace" || p.PinTime < before || p.PinTime > v.Time.Format(time.RFC3339) || v.Render.Warning != p.Warning ||
		!strings.Contains(p.Warning, "than version 2.0.0") || !strings.Contains(p.Warning, "statemill schemas sync acme/prod") {
		t.Errorf("with the old pin: %+v, %+v", p, v.Render)
	}
	if others := p.Schemas[0].AlsoFit; !slices.Equal(others, []string{"2.0.0"}) {
		t.Errorf("beside the old pin, %q fit", others)
	}
	if v, p := push(map[string]string{provider: "1.0.0"}); p.PinSource != "version" || p.Schemas[0].AlsoFit != nil || p.PinTime != v.Time.Format(time.RFC3339) || p.Warning != "" {
		t.Errorf("with a pin that came with the state: %+v", p)
	}
	ledgertest.Must(t, s.Client.SetPins(ctx, ws, schemacache.Pins{provider: "2.0.0"}))
	if v, p := push(nil); p.PinSource != "workspace" || p.Warning+v.Render.Warning != "" {
		t.Errorf("after a sync: %+v", p)
	}
}
