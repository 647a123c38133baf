//go:build e2e

package backfill_test

import (
	"bytes"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statemill/statemill/e2e/s3test"
	"github.com/statemill/statemill/e2e/stack"
)

func TestEveryVersionInAnS3Bucket(t *testing.T) {
	t.Parallel()
	server := s3test.Start(t)
	s, name := stack.Run(t, stack.Options{}), server.VersionedBucket(t)
	put := func(key string, content []byte) *string {
		written, err := server.Client.PutObject(t.Context(), &s3.PutObjectInput{Bucket: &name, Key: &key, Body: bytes.NewReader(content)})
		stack.Must(t, err)
		return written.VersionId
	}
	// Several fall in one second, and a rollback is among them.
	written := []uint64{1, 2, 5, 3, 4}
	var newest *string
	for _, serial := range written {
		newest = put("team/vpc/terraform.tfstate", state(int(serial)))
	}
	put("team/vpc/terraform.tfstate.tflock", []byte(`{}`))
	put("team/env:/qa/vpc/terraform.tfstate", state(8))
	put("team/old/terraform.tfstate", state(9))
	_, err := server.Client.DeleteObject(t.Context(), &s3.DeleteObjectInput{Bucket: &name, Key: new("team/old/terraform.tfstate")})
	stack.Must(t, err)
	put("team/é a+b/db.tfstate", state(6))
	put("team/broken.tfstate", []byte("<html>"))
	put("elsewhere/terraform.tfstate", state(1))

	args := []string{"bucket", server.URL(name + "/team"), "--org=acme", "--wait"}
	summary := load(t, s, 1, args...)
	equal(t, "outcomes", outcomes(summary), [4]int{8, 0, 1, 1})
	equal(t, "fidelity", summary.Fidelity, map[string]int{"exact": 8})
	for workspace, want := range map[string][]uint64{"acme/vpc": written, "acme/vpc-qa": {8}, "acme/old": {9}, "acme/a-b-db": {6}} {
		equal(t, workspace, serials(s, workspace), want)
	}
	equal(t, "source", s.Versions("acme/vpc")[0].Source.ID, "team/vpc/terraform.tfstate?versionId="+*newest)

	put("team/vpc/terraform.tfstate", state(10))
	equal(t, "outcomes of a repeat", outcomes(load(t, s, 0, append(args, "--map=broken=")...)), [4]int{1, 8, 1, 0})
	equal(t, "serials after it", serials(s, "acme/vpc"), append(written, 10))

	contains(t, s.Try("backfill", "bucket", server.URL("absent")).Err, "NoSuchBucket")
}
