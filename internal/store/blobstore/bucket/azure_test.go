package bucket_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/blobstore/bucket"
)

// These tests are of listings that Azurite cannot give.

// azureBlob is an entry of a listing. Its content stands in for an MD5.
func azureBlob(name, content, elements, properties string) string {
	return fmt.Sprintf(`<Blob><Name>top/%s</Name>%s<Properties><Last-Modified>Wed, 01 Jan 2020 00:00:00 GMT</Last-Modified>
		<Content-Length>%d</Content-Length><Content-MD5>%s</Content-MD5>%s</Properties></Blob>`,
		name, elements, len(content), base64.StdEncoding.EncodeToString([]byte(content)), properties)
}

func at(element string, second int) string {
	return fmt.Sprintf("<%s>2020-01-01T00:00:%02d.0000000Z</%[1]s>", element, second)
}

// azureAccount answers with blobs, but refuses a listing that includes a feature that it lacks.
func azureAccount(t *testing.T, lacks []string, blobs ...string) *bucket.Bucket {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if slices.ContainsFunc(lacks, func(feature string) bool { return strings.Contains(r.URL.Query().Get("include"), feature) }) {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		fmt.Fprintf(w, "<EnumerationResults><Blobs>%s</Blobs></EnumerationResults>", strings.Join(blobs, ""))
	}))
	t.Cleanup(server.Close)
	b, err := bucket.Open(t.Context(), clouds["azblob"].configure(t, server.Listener.Addr().String()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Close() })
	return b
}

// writtenIDs returns the IDs of the versions that are not repeats, newest first.
func writtenIDs(t *testing.T, b *bucket.Bucket) (ids []string) {
	t.Helper()
	for o, err := range b.Versions(t.Context(), "") {
		if err != nil {
			t.Fatal(err)
		}
		if !o.Repeats {
			ids = append(ids, o.ID)
		}
	}
	return ids
}

func TestAzureIDsOutlastChangesToTheAccount(t *testing.T) {
	const current = "<IsCurrentVersion>true</IsCurrentVersion>"
	blob := func(content, elements string) string { return azureBlob("key", content, elements, "") }
	want := writtenIDs(t, azureAccount(t, nil, blob("a", at("Snapshot", 1)), blob("b", "")))
	if len(want) != 2 || want[0] == want[1] {
		t.Fatalf("the IDs are %q", want)
	}
	for name, blobs := range map[string][]string{
		"versioning is turned on":           {blob("a", at("Snapshot", 1)), blob("b", at("VersionId", 2)), blob("b", at("VersionId", 3)+current)},
		"snapshots are taken with versions": {blob("a", at("Snapshot", 2)), blob("b", at("Snapshot", 5)), blob("a", at("VersionId", 1)), blob("b", at("VersionId", 4)+current)},
		"older repeats have expired":        {blob("a", at("VersionId", 3)), blob("b", at("VersionId", 9)+current)},
		"versioning is turned off":          {blob("b", ""), blob("a", at("VersionId", 1))},
	} {
		if got := writtenIDs(t, azureAccount(t, nil, blobs...)); !slices.Equal(got, want) {
			t.Errorf("when %s, the IDs are %q, want %q", name, got, want)
		}
	}
}

func TestAzureBlobsWithNoMD5DifferByETag(t *testing.T) {
	b := azureAccount(t, nil, azureBlob("key", "", at("Snapshot", 1), "<Etag>0x1</Etag>"), azureBlob("key", "", "", "<Etag>0x2</Etag>"))
	if ids := writtenIDs(t, b); len(ids) != 2 || ids[0] == ids[1] {
		t.Errorf("the IDs are %q", ids)
	}
}

func TestAzureHierarchicalNamespace(t *testing.T) {
	blobs := []string{azureBlob("w", "", "", "<ResourceType>directory</ResourceType>"), azureBlob("w/key", "a", "", "<ResourceType>file</ResourceType>")}
	if ids := writtenIDs(t, azureAccount(t, []string{"versions"}, blobs...)); len(ids) != 1 {
		t.Errorf("with only snapshots, the IDs are %q", ids)
	}
	b := azureAccount(t, []string{"versions", "snapshots"}, blobs...)
	if _, err := iters.Collect(b.Versions(t.Context(), "")); !errors.Is(err, bucket.ErrNoVersions) {
		t.Errorf("with neither, Versions = %v", err)
	}
	if current, err := iters.Collect(b.CurrentObjects(t.Context(), "")); err != nil || len(current) != 1 || current[0].Key != "top/w/key" {
		t.Errorf("CurrentObjects = %+v, %v", current, err)
	}
	if keys, err := blobstore.New(b.Backend()).List(t.Context(), ""); err != nil || !slices.Equal(keys, []string{"w/key"}) {
		t.Errorf("as a blob store, it lists %q, %v", keys, err)
	}
}
