//go:build e2e

package deploy_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
)

func TestBucketsAndRulesReachIngestUnchanged(t *testing.T) {
	t.Parallel()
	buckets := []string{"s3://acme-state/a,b?region=eu-west-1&use_path_style=true", "gs://acme-state/$(TFE_ADDRESS)"}
	rules := []string{`^envs/(\w{1,8})/.*\.tfstate$=app-$1`, `$(TFE_ADDRESS)$(x)=${1}`, `a$$=$$1`, `"it's": #é {{ .Values }} =`, `-x=y`}
	values, err := json.Marshal(map[string]any{"watchBuckets": buckets, "watchOrg": "acme", "watchMap": rules, "watchInterval": "30s"})
	stack.Must(t, err)
	objects := manifests(t, "--set-json", "ingest="+string(values))

	want := []string{"ingest", "--watch-bucket=" + buckets[0], "--watch-bucket=" + buckets[1], "--watch-org=acme"}
	for _, rule := range rules {
		want = append(want, "--watch-map="+rule)
	}
	want = append(want, "--watch-interval=30s")
	if got := find(t, objects, "Deployment", "statemill-ingest").command(); !slices.Equal(got, want) {
		t.Errorf("ingest runs\n%q\nwant\n%q", got, want)
	}
}

// A flag would override a variable that an installation sets in ingest.env, such as STATEMILL_WATCH_INTERVAL.
func TestIngestGetsNoFlagByDefault(t *testing.T) {
	t.Parallel()
	if got := find(t, manifests(t), "Deployment", "statemill-ingest").command(); !slices.Equal(got, []string{"ingest"}) {
		t.Errorf("ingest runs %q", got)
	}
}
