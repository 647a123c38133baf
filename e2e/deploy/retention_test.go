//go:build e2e

package deploy_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
)

const retention = "retention.enabled=true,retention.workspaces=acme/*,retention.age=90d,retention.tokenSecret=retention"

func TestRetentionIsOffByDefault(t *testing.T) {
	t.Parallel()
	// After `helm upgrade --reuse-values` from a chart without retention, the whole section is missing.
	for _, args := range [][]string{nil, {"--set", "retention=null"}} {
		if slices.ContainsFunc(manifests(t, args...), func(o object) bool { return o.Kind == "CronJob" }) {
			t.Errorf("with %q, the chart has a CronJob", args)
		}
	}
}

func TestRetentionRunsAsAJobWithOnlyItsToken(t *testing.T) {
	t.Parallel()
	objects := manifests(t, "--set", retention, "--set", "blobs.credentialsSecret=bucket")
	job := find(t, objects, "CronJob", "statemill-retention")
	if got, want := job.command(), []string{"statemill", "delete", "--before=90d", "--yes", "--", "acme/*"}; !slices.Equal(got, want) {
		t.Errorf("it runs %q, want %q", got, want)
	}
	var held []string
	for _, volume := range job.pod().Spec.Volumes {
		for _, source := range volume.Projected.Sources {
			held = append(held, source.Secret.Name)
		}
	}
	for _, from := range job.pod().Spec.Containers[0].EnvFrom {
		held = append(held, from.SecretRef.Name)
	}
	if !slices.Equal(held, []string{"retention"}) {
		t.Errorf("it has the Secrets %q", held)
	}
	account := find(t, objects, "ServiceAccount", "statemill-jobs")
	if !bytes.Contains(job.text, []byte("serviceAccountName: "+account.Metadata.Name)) {
		t.Errorf("it does not use the jobs' ServiceAccount:\n%s", job.text)
	}
	for _, name := range []string{"statemill-jobs", "statemill-ingest"} {
		if policy := find(t, objects, "NetworkPolicy", name); !bytes.Contains(policy.text, []byte(`"retention"`)) {
			t.Errorf("this policy does not select it:\n%s", policy.text)
		}
	}
}

func TestIncompleteRetentionIsRefused(t *testing.T) {
	t.Parallel()
	for message, settings := range map[string][]string{
		"needs an age":        {"age=", "age=null", "age= ", "age=0", "age=0d", "age=90", "age=-1d", "age=false", "age=$(AGE)", "age=2025-01-31"},
		"needs workspaces":    {"workspaces=", "workspaces=null", "workspaces=acme", "workspaces={a/*,b/*}"},
		"needs a schedule":    {"schedule="},
		"needs a tokenSecret": {"tokenSecret="},
	} {
		for _, setting := range settings {
			if got := helm(t, "--set", retention, "--set", "retention."+setting); got.Code == 0 || !strings.Contains(got.Err, message) {
				t.Errorf("%s: got exit %d and %q, want %q", setting, got.Code, got.Err, message)
			}
		}
	}
}
