//go:build e2e

package inventory_test

import (
	"maps"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/fixtures/fleet"
)

// BenchmarkPages times every view of the web page. Those of one workspace are of one with 10,000 instances.
func BenchmarkPages(b *testing.B) {
	const large = "acme/large"
	e := newEstate(b, *largest)
	stack.Must(b, e.client.SetPins(b.Context(), stack.Workspace(b, large), fleet.Pins()))
	var ids []string
	for serial := range uint64(3) {
		ids = append(ids, e.Push(large, fleet.State{Instances: 10_000, Serial: serial + 1, Seed: 1 << 32}.Bytes()).ID)
		e.Await(large, ids[serial], stack.Rendered)
	}
	e.AwaitIndex()
	found := e.find(api.Search{Type: "aws_instance", Workspaces: pattern.Pattern(large)})[0]
	const workspace = "/ui/workspaces/" + large
	resource := workspace + "/resource?address=" + url.QueryEscape(found.Address)
	views := map[string][2]string{
		"overview":      {"/", "Nothing needs attention"},
		"workspaces":    {"/ui/workspaces", large},
		"users":         {"/ui/workspaces?type=aws_instance", large},
		"schemas":       {"/ui/schemas", "No stored version"},
		"search-arn":    {"/ui/search?q=" + url.QueryEscape(found.ARN), found.ID},
		"search-type":   {"/ui/search?q=aws_instance", "More results"},
		"search-name":   {"/ui/search?q=w000", "acme/w000"},
		"recent":        {"/ui/changes", "10,000 added"},
		"usage":         {"/ui/usage", "aws_instance"},
		"contents":      {workspace, "10,000"},
		"old-contents":  {workspace + "?version=" + ids[0], "10,000"},
		"filter":        {workspace + "?q=aws_instance", "of 10,000"},
		"resource":      {resource, found.ID},
		"old-resource":  {resource + "&version=" + ids[0], found.ID},
		"versions":      {workspace + "/versions", "10,000 added"},
		"changes":       {workspace + "/diff?to=" + ids[2], "changed"},
		"old-changes":   {workspace + "/diff?to=" + ids[1], "changed"},
		"first-changes": {workspace + "/diff?to=" + ids[0], "10,000 added"},
	}
	for _, name := range slices.Sorted(maps.Keys(views)) {
		b.ReportMetric(median(11, func(int) time.Duration { return e.get(views[name][0], views[name][1]) }), name+"-ms")
	}
}
