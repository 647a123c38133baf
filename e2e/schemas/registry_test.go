//go:build e2e

// Package schemas_test gets schemas from real providers: installed, mirrored, and on a fake registry.
package schemas_test

import (
	"archive/zip"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/terraform/schemafetch/registry"
)

// release is a package as the fake registry offers it. Tests change the fields to make it invalid.
type release struct {
	archive []byte
	sha256  string
	signer  *openpgp.Entity
}

// fakeRegistry is a provider registry, and at /mirror/ a network mirror, over HTTPS on loopback. It has
// the same releases under every host and namespace.
type fakeRegistry struct {
	*httptest.Server
	key *openpgp.Entity
	// cert is the path of the server's certificate.
	cert string
	// token, if set, is needed for all but downloads.
	token     string
	releases  map[string]map[string]*release
	downloads atomic.Int64
}

func newKey(t *testing.T) *openpgp.Entity {
	t.Helper()
	key, err := openpgp.NewEntity("Test", "", "test@example.com", &packet.Config{RSABits: 2048})
	stack.Must(t, err)
	return key
}

func newFakeRegistry(t *testing.T) *fakeRegistry {
	t.Helper()
	r := &fakeRegistry{key: newKey(t), releases: map[string]map[string]*release{}, cert: filepath.Join(t.TempDir(), "cert.pem")}
	mux := http.NewServeMux()
	mux.HandleFunc("/.well-known/terraform.json", func(w http.ResponseWriter, _ *http.Request) {
		sendJSON(w, fields{"providers.v1": "/v1/providers/"})
	})
	mux.HandleFunc("/v1/providers/{namespace}/{name}/versions", r.withAuth(r.versions))
	mux.HandleFunc("/v1/providers/{namespace}/{name}/{version}/download/{os}/{arch}", r.withAuth(r.describe))
	mux.HandleFunc("/mirror/{host}/{namespace}/{name}/{file}", r.withAuth(r.mirror))
	mux.HandleFunc("/files/{name}/{version}/{file}", r.file)
	r.Server = httptest.NewTLSServer(mux)
	t.Cleanup(r.Close)
	stack.Must(t, os.WriteFile(r.cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.Certificate().Raw}), 0o600))
	return r
}

func (r *fakeRegistry) address(name string) string {
	return r.Listener.Addr().String() + "/acme/" + name
}
func (r *fakeRegistry) mirrorURL() string { return r.URL + "/mirror/" }

// newStack returns a data folder whose commands trust the fake registry.
func (r *fakeRegistry) newStack(t *testing.T) *stack.Stack {
	return stack.New(t, stack.Options{Env: []string{"SSL_CERT_FILE=" + r.cert}})
}

func (r *fakeRegistry) publish(name, version string, archive []byte) *release {
	if r.releases[name] == nil {
		r.releases[name] = map[string]*release{}
	}
	r.releases[name][version] = &release{archive: archive, sha256: fmt.Sprintf("%x", sha256.Sum256(archive)), signer: r.key}
	return r.releases[name][version]
}

// publishRandom publishes a real release of the random provider.
func (r *fakeRegistry) publishRandom(t *testing.T, version string) *release {
	t.Helper()
	const name = "random"
	dir := filepath.Join(tftest.Mirror(), "registry.terraform.io", "hashicorp", name, version, registry.Platform)
	files, err := os.ReadDir(dir)
	stack.Must(t, err)
	program, err := os.ReadFile(filepath.Join(dir, files[0].Name()))
	stack.Must(t, err)
	return r.publish(name, version, archive(t, zip.FileHeader{Name: files[0].Name()}, program))
}

// archive returns a zip archive of one executable file. A size in the header is kept.
func archive(t *testing.T, header zip.FileHeader, content []byte) []byte {
	t.Helper()
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	header.SetMode(header.Mode() | 0o755)
	header.CRC32, header.CompressedSize64 = crc32.ChecksumIEEE(content), uint64(len(content))
	header.UncompressedSize64 = cmp.Or(header.UncompressedSize64, header.CompressedSize64)
	file, err := w.CreateRaw(&header)
	stack.Must(t, err)
	_, err = file.Write(content)
	stack.Must(t, errors.Join(err, w.Close()))
	return out.Bytes()
}

type fields = map[string]any

func sendJSON(w http.ResponseWriter, body fields) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body)
}

// withAuth requires the token, if one is set. It answers 404 if describe returns nil.
func (r *fakeRegistry) withAuth(describe func(*http.Request) fields) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		if r.token != "" && req.Header.Get("Authorization") != "Bearer "+r.token {
			w.WriteHeader(http.StatusUnauthorized)
		} else if body := describe(req); body != nil {
			sendJSON(w, body)
		} else {
			http.NotFound(w, req)
		}
	}
}

func (r *fakeRegistry) versions(req *http.Request) fields {
	var versions []fields
	for version := range r.releases[req.PathValue("name")] {
		versions = append(versions, fields{
			"version": version, "protocols": []string{"5.0"}, "platforms": []fields{{"os": runtime.GOOS, "arch": runtime.GOARCH}},
		})
	}
	if versions == nil {
		return nil
	}
	return fields{"versions": versions}
}

func fileName(name, version string) string {
	return fmt.Sprintf("terraform-provider-%s_%s_%s.zip", name, version, registry.Platform)
}

func (r *fakeRegistry) describe(req *http.Request) fields {
	name, version := req.PathValue("name"), req.PathValue("version")
	found := r.releases[name][version]
	if found == nil {
		return nil
	}
	var key strings.Builder
	armored, _ := armor.Encode(&key, openpgp.PublicKeyType, nil)
	if errors.Join(r.key.Serialize(armored), armored.Close()) != nil {
		return nil
	}
	files := fmt.Sprintf("%s/files/%s/%s/", r.URL, name, version)
	return fields{
		"protocols": []string{"5.0"}, "os": runtime.GOOS, "arch": runtime.GOARCH, "filename": fileName(name, version), "shasum": found.sha256,
		"download_url": files + "package.zip", "shasums_url": files + "sums", "shasums_signature_url": files + "sums.sig",
		"signing_keys": fields{"gpg_public_keys": []fields{{"key_id": r.key.PrimaryKey.KeyIdString(), "ascii_armor": key.String()}}},
	}
}

func (r *fakeRegistry) mirror(req *http.Request) fields {
	name, version := req.PathValue("name"), strings.TrimSuffix(req.PathValue("file"), ".json")
	if found := r.releases[name][version]; found != nil {
		return fields{"archives": fields{registry.Platform: fields{
			"url": fmt.Sprintf("/files/%s/%s/package.zip", name, version), "hashes": []string{"zh:" + found.sha256},
		}}}
	}
	if version != "index" || r.releases[name] == nil {
		return nil
	}
	versions := fields{}
	for version := range r.releases[name] {
		versions[version] = fields{}
	}
	return fields{"versions": versions}
}

func (r *fakeRegistry) file(w http.ResponseWriter, req *http.Request) {
	name, version := req.PathValue("name"), req.PathValue("version")
	found := r.releases[name][version]
	sums := found.sha256 + "  " + fileName(name, version) + "\n"
	switch req.PathValue("file") {
	case "sums":
		fmt.Fprint(w, sums)
	case "sums.sig":
		_ = openpgp.DetachSign(w, found.signer, strings.NewReader(sums), nil)
	default:
		r.downloads.Add(1)
		http.ServeContent(w, req, "package.zip", time.Time{}, bytes.NewReader(found.archive))
	}
}
