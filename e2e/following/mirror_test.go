//go:build e2e

package following_test

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/terraform/schemafetch/registry"
)

// mirror is a network mirror of real providers, over HTTPS on loopback.
type mirror struct {
	*httptest.Server
	// While down is set, every request fails. While stalls is set, a download stops halfway.
	down, stalls atomic.Bool
	// downloads counts those that were sent whole.
	downloads atomic.Int64

	t *testing.T
	// files has the bodies by path, and versions the releases by provider.
	files    sync.Map
	versions map[string]map[string]struct{}
}

func startMirror(t *testing.T) *mirror {
	m := &mirror{t: t, versions: map[string]map[string]struct{}{}}
	m.Server = httptest.NewTLSServer(m)
	t.Cleanup(m.Close)
	return m
}

func (m *mirror) certificate() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: m.Certificate().Raw})
}

func (m *mirror) publish(name, version string) {
	m.t.Helper()
	dir := "/registry.terraform.io/hashicorp/" + name + "/"
	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	w.RegisterCompressor(zip.Deflate, func(out io.Writer) (io.WriteCloser, error) { return flate.NewWriter(out, flate.NoCompression) })
	stack.Must(m.t, w.AddFS(os.DirFS(filepath.Join(tftest.Mirror(), dir, version, registry.Platform))))
	stack.Must(m.t, w.Close())
	m.files.Store(dir+version+".zip", packed.Bytes())
	m.files.Store(dir+version+".json", fmt.Appendf(nil, `{"archives":{%q:{"url":"%s.zip","hashes":["zh:%x"]}}}`, registry.Platform, version, sha256.Sum256(packed.Bytes())))
	if m.versions[name] == nil {
		m.versions[name] = map[string]struct{}{}
	}
	m.versions[name][version] = struct{}{}
	index, err := json.Marshal(map[string]any{"versions": m.versions[name]})
	stack.Must(m.t, err)
	m.files.Store(dir+"index.json", index)
}

func (m *mirror) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	file, found := m.files.Load(r.URL.Path)
	body, _ := file.([]byte)
	switch {
	case m.down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case !found:
		http.NotFound(w, r)
	case strings.HasSuffix(r.URL.Path, ".json"):
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body)
	case m.stalls.Load():
		_, _ = w.Write(body[:len(body)/2])
		<-r.Context().Done()
	default:
		m.downloads.Add(1)
		_, _ = w.Write(body)
	}
}
