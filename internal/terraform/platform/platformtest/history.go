package platformtest

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/hmac"
	"crypto/sha512"
	"encoding/hex"
	"encoding/json"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Past is a version from before the test.
type Past struct {
	// Status is StatusFinalized unless set.
	Status    string
	Serial    int64
	CreatedAt time.Time
	Run       string
	Commit    string
	// State makes the raw state at each download, so that a long history takes no memory.
	State func() []byte
	// TakesJSON offers a URL for uploading JSON state, which no documented reply does.
	TakesJSON bool
}

// Seed adds a version with no checks, and returns its ID.
func (s *Server) Seed(name string, p Past) string {
	v := &version{generate: p.State, takesJSON: p.TakesJSON, commit: p.Commit, Version: Version{
		ID: newID("sv"), Status: cmp.Or(p.Status, StatusFinalized), Serial: p.Serial, Run: p.Run, User: OtherUser,
		CreatedAt: cmp.Or(p.CreatedAt, time.Now()).UTC(),
	}}
	s.with(name, func(w *workspace) {
		v.workspace, s.versions[v.ID] = w, v
		w.versions = append(w.versions, v)
		if v.Status == StatusFinalized {
			s.finalize(v)
		}
	})
	return v.ID
}

// SetStatus changes a version's status, as a deletion or a late upload would.
func (s *Server) SetStatus(versionID, status string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := s.versions[versionID]
	v.Status = status
	if status == StatusFinalized && v == v.workspace.versions[len(v.workspace.versions)-1] {
		s.finalize(v)
	}
}

// SetWorkingDirectory sets where in its configuration a workspace's runs take place.
func (s *Server) SetWorkingDirectory(name, dir string) {
	s.with(name, func(w *workspace) { w.dir = dir })
}

// Run is what the platform keeps of a run. A request for a nil file gets 404.
type Run struct {
	ID string
	// Schemas is the output of `terraform providers schema -json`.
	Schemas []byte
	// Configuration is made by Archive.
	Configuration []byte

	workspace *workspace
}

// AddRun makes a run known. Creating a version for any other run gets 404.
func (s *Server) AddRun(name string, r Run) {
	s.with(name, func(w *workspace) {
		r.workspace = w
		s.runs[r.ID] = r
	})
}

// Archive packs a configuration as the platform keeps it.
func Archive(files fs.FS) ([]byte, error) {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	err := cmp.Or(archive.AddFS(files), archive.Close(), compressor.Close())
	return packed.Bytes(), err
}

func (s *Server) redirectToRun(file func(Run) []byte) handler {
	return func(r request) reply {
		content := file(s.runs[r.PathValue("run")])
		return s.redirect(r, http.StatusTemporaryRedirect, content != nil, func() []byte { return content })
	}
}

func (s *Server) listOrganizations(r request) reply {
	var names []string
	for _, w := range s.workspaces {
		names = append(names, w.org)
	}
	slices.Sort(names)
	return page(r, slices.Compact(names), func(name string) fields { return fields{"type": "organizations", "id": name} })
}

// SignatureHeader carries a notification's signature.
const SignatureHeader = "X-TFE-Notification-Signature"

// Notification returns the body that the platform sends when a run ends, and its signature. With
// no workspace it is the verification that is sent when a webhook is set up.
func Notification(secret, workspace, runID string) (body []byte, signature string) {
	message := fields{
		"payload_version": 1, "notification_configuration_id": "nc-standin",
		"run_id": nil, "workspace_id": nil, "workspace_name": nil, "organization_name": nil,
		"notifications": []fields{{"trigger": "verification", "run_status": nil}},
	}
	if org, name, named := strings.Cut(workspace, "/"); named {
		message["run_id"], message["workspace_id"], message["workspace_name"], message["organization_name"] = runID, "ws-standin", name, org
		message["notifications"] = []fields{{"trigger": "run:completed", "run_status": "applied"}}
	}
	body, _ = json.Marshal(message) // Strings and numbers cannot fail.
	return body, Sign(secret, body)
}

// Sign returns a notification's signature.
func Sign(secret string, body []byte) string {
	mac := hmac.New(sha512.New, []byte(secret))
	mac.Write(body)
	return hex.EncodeToString(mac.Sum(nil))
}
