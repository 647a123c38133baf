//go:build e2e

package deploy_test

import (
	"bytes"
	"maps"
	"net/netip"
	"slices"
	"testing"
)

const fetcher = "statemill-schema-fetch"

func (o object) secretNames() (names []string) {
	for _, v := range o.pod().Spec.Volumes {
		for _, source := range v.Projected.Sources {
			names = append(names, source.Secret.Name)
		}
	}
	for _, from := range o.pod().Spec.Containers[0].EnvFrom {
		names = append(names, from.SecretRef.Name)
	}
	return names
}

func TestTheFetcherHoldsOnlyItsOwnTokenEvenWithTheCronJobsValues(t *testing.T) {
	t.Parallel()
	objects := manifests(t, "-f", "testdata/most.yaml", "--set-json",
		`schemaFetch={"enabled":true,"schedule":"*/5 * * * *","tokenSecret":"schemas","args":["--allow","acme/*"]}`)
	pod := find(t, objects, "Deployment", fetcher)
	if got := pod.command(); !slices.Equal(got, []string{"statemill", "schemas", "fetch", "--missing", "--follow", "--allow", "acme/*"}) {
		t.Errorf("it runs %q", got)
	}
	if got := pod.secretNames(); !slices.Equal(got, []string{fetcher, "authorities"}) {
		t.Errorf("it gets the Secrets %v", got)
	}
	for _, setting := range []string{"BLOB_URL", "NATS", "statemill-stages"} {
		if bytes.Contains(pod.text, []byte(setting)) {
			t.Errorf("it gets %s", setting)
		}
	}
}

func TestANewTokenRestartsBothItsPodsAndAGivenOneMakesRendersEqual(t *testing.T) {
	t.Parallel()
	var checksums []map[string]string
	for range 2 {
		objects := manifests(t)
		own, ingest := find(t, objects, "Deployment", fetcher).pod().Metadata, find(t, objects, "Deployment", "statemill-ingest").pod().Metadata
		if checksums = append(checksums, own.Annotations); !maps.Equal(own.Annotations, ingest.Annotations) {
			t.Errorf("the fetcher has %v, and ingest %v", own, ingest)
		}
	}
	if maps.Equal(checksums[0], checksums[1]) {
		t.Errorf("two renders have the annotations %v", checksums[0])
	}
	for _, values := range []string{"schemaFetch.fetcherTokenSecret=mine", "schemaFetch.enabled=false"} {
		if first, second := helm(t, "--set", values), helm(t, "--set", values); first.Code != 0 || first.Out != second.Out {
			t.Errorf("with %s, two renders differ: %s", values, first.Err)
		}
	}
	given := manifests(t, "--set", "schemaFetch.fetcherTokenSecret=mine")
	for _, name := range []string{fetcher, "statemill-ingest"} {
		if got := find(t, given, "Deployment", name).secretNames(); !slices.Contains(got, "mine") {
			t.Errorf("%s gets the Secrets %v", name, got)
		}
	}
}

// This only reads the policy, and connects to nothing.
func TestTheFetchersPolicyAdmitsRegistriesAndNoMetadataService(t *testing.T) {
	t.Parallel()
	rules := find(t, manifests(t, "--set-json", `networkPolicy.jobEgress=[{"ports":[{"port":443},{"port":80}]}]`), "NetworkPolicy", fetcher).Spec.Egress
	for address, want := range map[string]bool{"203.0.113.1": true, "10.0.0.1": true, "2001:db8::1": true, "169.254.169.254": false, "169.254.170.23": false, "fd00:ec2::254": false} {
		covers := func(prefix string) bool {
			return prefix != "" && netip.MustParsePrefix(prefix).Contains(netip.MustParseAddr(address))
		}
		admitted := false
		for _, rule := range rules {
			admitted = admitted || len(rule.To) == 0 && rule.Ports[0].Port != 53
			for _, to := range rule.To {
				admitted = admitted || covers(to.IPBlock.CIDR) && !slices.ContainsFunc(to.IPBlock.Except, covers)
			}
		}
		if admitted != want {
			t.Errorf("%s is admitted: %t", address, admitted)
		}
	}
}
