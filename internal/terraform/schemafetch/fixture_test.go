//go:build unix

package schemafetch

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"github.com/hashicorp/terraform-svchost/auth"

	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/terraform/schemafetch/registry"
	"github.com/statemill/statemill/pkg/schemacache"
)

const (
	thing          = "registry.test/acme/thing"
	executableName = "terraform-provider-thing"
	// binaryName is the copy of the test binary in a package. A confined provider can run nothing from outside it.
	binaryName = "binary"
)

type object = map[string]any

// TestMain makes the test binary act as a provider when it is run as `BINARY serve ATTRIBUTE...`.
//
// Tests that run a provider are not parallel. A child that one test forks while another is
// unpacking an executable would inherit the open file, and make it too busy to execute.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "serve" {
		os.Exit(m.Run())
	}
	if err := tf6server.Serve(thing, func() tfprotov6.ProviderServer { return plugin{attributes: os.Args[2:]} }); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// plugin has one resource type, whose attributes are strings.
type plugin struct {
	tfprotov6.ProviderServer
	attributes []string
}

func (p plugin) GetProviderSchema(context.Context, *tfprotov6.GetProviderSchemaRequest) (*tfprotov6.GetProviderSchemaResponse, error) {
	block := &tfprotov6.SchemaBlock{}
	for _, name := range p.attributes {
		block.Attributes = append(block.Attributes, &tfprotov6.SchemaAttribute{Name: name, Type: tftypes.String})
	}
	return &tfprotov6.GetProviderSchemaResponse{ResourceSchemas: map[string]*tfprotov6.Schema{"thing_a": {Block: block}}}, nil
}

func (plugin) GetResourceIdentitySchemas(context.Context, *tfprotov6.GetResourceIdentitySchemasRequest) (*tfprotov6.GetResourceIdentitySchemasResponse, error) {
	return &tfprotov6.GetResourceIdentitySchemasResponse{}, nil
}

var testBinary = sync.OnceValue(func() []byte {
	self, err := os.Executable()
	if err != nil {
		panic(err)
	}
	data, err := os.ReadFile(self)
	if err != nil {
		panic(err)
	}
	return data
})

// providerScript returns the executable of a provider with the attributes, which are separated by spaces.
func providerScript(attributes string) string {
	return fmt.Sprintf("#!/bin/sh\nexec \"${0%%/*}/%s\" serve %s\n", binaryName, attributes)
}

// writePackage writes an archive of a script and the test binary. The script has no mode bits, as on Windows.
func writePackage(out io.Writer, script string) error {
	w, binary := zip.NewWriter(out), &zip.FileHeader{Name: binaryName}
	binary.SetMode(0o700)
	for _, f := range []struct {
		header  *zip.FileHeader
		content []byte
	}{{binary, testBinary()}, {&zip.FileHeader{Name: executableName}, []byte(script)}} {
		file, err := w.CreateHeader(f.header)
		if err != nil {
			return err
		}
		if _, err := file.Write(f.content); err != nil {
			return err
		}
	}
	return w.Close()
}

func packageOf(t *testing.T, script string) []byte {
	t.Helper()
	var out bytes.Buffer
	must(t, writePackage(&out, script))
	return out.Bytes()
}

// stateWith returns a state with an instance for each list of attributes.
func stateWith(t *testing.T, instances ...string) []byte {
	t.Helper()
	var resources []object
	for i, names := range instances {
		attributes := object{}
		for name := range strings.FieldsSeq(names) {
			attributes[name] = "value"
		}
		resources = append(resources, object{
			"mode": "managed", "type": "thing_a", "name": fmt.Sprint("r", i), "provider": fmt.Sprintf("provider[%q]", thing),
			"instances": []object{{"schema_version": 0, "attributes": attributes}},
		})
	}
	state, err := json.Marshal(object{"version": 4, "serial": 1, "lineage": "test", "terraform_version": "1.15.5", "resources": resources})
	must(t, err)
	return state
}

// zipOf returns an archive of one file, with no mode bits, as Windows makes them.
func zipOf(t *testing.T, name, content string) []byte {
	t.Helper()
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	file, err := w.Create(name)
	must(t, err)
	_, err = io.WriteString(file, content)
	must(t, errors.Join(err, w.Close()))
	return out.Bytes()
}

func zipHash(archive []byte) string { return fmt.Sprintf("zh:%x", sha256.Sum256(archive)) }

// contentHash returns the h1: hash of a package that holds a script and the test binary.
func contentHash(script string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%x  %s\n%x  %s\n", sha256.Sum256(testBinary()), binaryName, sha256.Sum256([]byte(script)), executableName))
	return "h1:" + base64.StdEncoding.EncodeToString(sum[:])
}

type store struct{ *schemacache.Cache }

func (s store) ImportSchemas(ctx context.Context, dump []byte, opts schemacache.ImportOptions) ([]schemacache.Entry, error) {
	return s.Import(ctx, dump, opts)
}

func (s store) Schemas(ctx context.Context) iter.Seq2[schemacache.Entry, error] {
	return func(yield func(schemacache.Entry, error) bool) {
		entries, err := s.List(ctx)
		if err != nil {
			yield(schemacache.Entry{}, err)
		}
		for _, entry := range entries {
			if !yield(entry, nil) {
				return
			}
		}
	}
}

// mirrored is a version on the mirror. With no archive or script, it is listed but cannot be located.
type mirrored struct {
	archive []byte
	hashes  []string
	// script is packed for each download, because a whole package is too large to keep for every version.
	script string
}

// fixture is a schema cache and a network mirror of one provider. It records what its fetchers report.
type fixture struct {
	t      *testing.T
	blobs  *blobstore.Store
	cache  *schemacache.Cache
	mirror *httptest.Server

	// While down is set, the mirror refuses every request.
	down    atomic.Bool
	refused atomic.Int64

	mu       sync.Mutex
	versions map[string]mirrored
	// located lists the versions that were looked up on the mirror, in order.
	located []string

	done     []schemacache.Entry
	warnings []error
}

func newFixture(t *testing.T) *fixture {
	blobs := blobstore.New(blobstore.NewFolder(t.TempDir()))
	x := &fixture{t: t, blobs: blobs, cache: schemacache.New(blobs, schemacache.Options{}), versions: map[string]mirrored{}}
	x.mirror = httptest.NewServer(x)
	t.Cleanup(x.mirror.Close)
	return x
}

func (x *fixture) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if x.down.Load() {
		x.refused.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	file := path.Base(r.URL.Path)
	version := strings.TrimSuffix(file, path.Ext(file))
	found := x.versions[version]
	switch {
	case file == "index.json":
		versions := object{}
		for version := range x.versions {
			versions[version] = object{}
		}
		_ = json.NewEncoder(w).Encode(object{"versions": versions})
	case path.Ext(file) == ".zip" && found.script != "":
		_ = writePackage(w, found.script)
	case path.Ext(file) == ".zip":
		_, _ = w.Write(found.archive)
	default:
		x.located = append(x.located, version)
		if found.archive == nil && found.script == "" {
			http.NotFound(w, r)
			return
		}
		_ = json.NewEncoder(w).Encode(object{"archives": object{registry.Platform: object{"url": version + ".zip", "hashes": found.hashes}}})
	}
}

func (x *fixture) put(version string, archive []byte, hashes ...string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.versions[version] = mirrored{archive: archive, hashes: hashes}
}

// publish puts a working provider on the mirror.
func (x *fixture) publish(version, attributes string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.versions[version] = mirrored{script: providerScript(attributes)}
}

// expectLocated checks which versions were looked up since it was last called.
func (x *fixture) expectLocated(want ...string) {
	x.t.Helper()
	x.mu.Lock()
	defer x.mu.Unlock()
	if !slices.Equal(x.located, want) {
		x.t.Errorf("the mirror was asked for %v, want %v", x.located, want)
	}
	x.located = nil
}

// fetcher returns a new Fetcher, as each command has.
func (x *fixture) fetcher() *Fetcher {
	source, err := registry.NewSource(x.mirror.Client().Transport, auth.NoCredentials, x.mirror.URL)
	must(x.t, err)
	return &Fetcher{
		Store: store{x.cache}, Source: source, Timeout: time.Hour, Allow: Allow{thing},
		Done:     func(e schemacache.Entry) { x.done = append(x.done, e) },
		Warn:     func(err error) { x.warnings = append(x.warnings, err) },
		Progress: func(_ Release, _ int64, body io.Reader) io.ReadCloser { return io.NopCloser(body) },
	}
}

func (x *fixture) measure(instances ...string) Measure {
	state := stateWith(x.t, instances...)
	return func(ctx context.Context, only schemacache.Pins) ([]schemacache.Fit, error) {
		return x.cache.Fits(ctx, state, only)
	}
}

func lockOf(version string, hashes ...string) Lock {
	return Lock{Pins: schemacache.Pins{thing: version}, Hashes: map[string][]string{thing: hashes}}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expectError requires an error that contains want or, if that is empty, no error.
func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}
