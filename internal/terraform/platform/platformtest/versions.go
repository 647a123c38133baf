package platformtest

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"time"
)

type version struct {
	Version
	workspace *workspace
	// finalizeAt is zero until raw state has arrived.
	finalizeAt time.Time
	// generate, if set, replaces Raw, and takesJSON offers an upload URL. Only Seed sets them and commit.
	commit    string
	generate  func() []byte
	takesJSON bool
}

// createRequest is the body of a create call. encoding/json decodes the base64 fields.
type createRequest struct {
	Data struct {
		Type       string
		Attributes struct {
			Serial    *int64
			MD5       string
			Lineage   string
			Force     bool
			State     []byte
			JSONState []byte `json:"json-state"`
			Outputs   []byte `json:"json-state-outputs"`
		}
		Relationships struct {
			Run struct{ Data struct{ ID string } }
		}
	}
}

// output is one entry of json-state-outputs.
type output struct {
	Value     json.RawMessage
	Type      json.RawMessage
	Sensitive bool
}

func (s *Server) create(r request) reply {
	var body createRequest
	if err := json.Unmarshal(r.body, &body); err != nil {
		return refuse(http.StatusUnprocessableEntity, "the body is not JSON, or its content is not base64")
	}
	w, given := r.workspace, body.Data.Attributes
	run := body.Data.Relationships.Run.Data.ID
	switch {
	case body.Data.Type != "state-versions" || given.Serial == nil || given.MD5 == "":
		return refuse(http.StatusUnprocessableEntity, "type, serial and md5 are required")
	case s.opts.Inline && given.State == nil:
		return refuse(http.StatusBadRequest, "param is missing or the value is empty: state")
	case given.Outputs != nil && json.Unmarshal(given.Outputs, new(map[string]output)) != nil:
		return refuse(http.StatusUnprocessableEntity, "json-state-outputs is not an object of outputs")
	case run != "" && s.runs[run].workspace != w:
		return notFound()
	case w.lock.User != r.user && !s.opts.Sparse:
		return refuse(http.StatusConflict, "The workspace must be locked by the user who creates a state version.")
	}
	v := &version{Version: Version{
		Serial: *given.Serial, Lineage: given.Lineage, MD5: given.MD5, Run: run, Forced: given.Force,
		User: r.user, JSON: given.JSONState, Outputs: given.Outputs,
	}}
	if conflict := v.conflictWith(w.current); conflict != "" && s.opts.Sparse {
		return refuse(http.StatusInternalServerError, "%s", conflict)
	} else if conflict != "" {
		return refuse(http.StatusConflict, "%s", conflict)
	}
	if given.State != nil && !v.describes(given.State) {
		return refuse(http.StatusUnprocessableEntity, "the state does not match its md5, serial and lineage")
	}
	s.add(w, v)
	if given.State != nil {
		v.Raw = given.State
		s.finalize(v)
		return data(http.StatusCreated, s.describeVersion(v))
	}
	described := s.describeVersion(v)
	attributes := described["attributes"].(fields) // This reply is the only documented place that shows upload URLs.
	attributes["hosted-state-upload-url"] = s.signUpload(v, StepUploadRaw)
	if !s.opts.NoJSONUpload {
		attributes["hosted-json-state-upload-url"] = s.signUpload(v, StepUploadJSON)
	}
	return data(http.StatusCreated, described)
}

// conflictWith says why v cannot follow current, or returns "".
func (v *version) conflictWith(current *version) string {
	switch {
	case current == nil || v.Forced:
		return ""
	case v.Lineage != "" && current.Lineage != "" && v.Lineage != current.Lineage:
		return "The lineage provided in the state file does not match the workspace's."
	case v.Serial < current.Serial || v.Serial == current.Serial && v.MD5 != current.MD5:
		return "The serial provided in the state file is not greater than the workspace's."
	}
	return ""
}

// add appends v as pending, and discards an earlier pending version.
func (s *Server) add(w *workspace, v *version) {
	if earlier := w.pending(); earlier != nil {
		earlier.Status = StatusDiscarded
	}
	v.ID, v.Status, v.CreatedAt, v.workspace = newID("sv"), StatusPending, time.Now().UTC(), w
	w.versions = append(w.versions, v)
	s.versions[v.ID] = v
}

// finalizeIfDue finalizes a pending version once FinalizeAfter has passed. Doing so on access needs no timers.
func (s *Server) finalizeIfDue(w *workspace) {
	if v := w.pending(); v != nil && !v.finalizeAt.IsZero() && !time.Now().Before(v.finalizeAt) {
		s.finalize(v)
	}
}

func (s *Server) finalize(v *version) {
	if old := v.workspace.current; old != nil && s.opts.KeepOnlyCurrent {
		old.Raw, old.JSON, old.Outputs = nil, nil, nil
	}
	v.Status, v.FinalizedAt, v.workspace.current = StatusFinalized, time.Now(), v
}

func (s *Server) describeVersion(v *version) fields {
	attributes := fields{
		"serial": v.Serial, "created-at": v.CreatedAt.Format("2006-01-02T15:04:05.000Z"), "size": len(v.Raw), "vcs-commit-sha": v.commit,
		"resources-processed":     v.Status == StatusFinalized,
		"hosted-state-upload-url": nil, "hosted-json-state-upload-url": nil,
		"hosted-state-download-url": nil, "hosted-json-state-download-url": nil,
	}
	if !s.opts.Inline {
		attributes["status"] = v.Status
	}
	if v.Status == StatusFinalized {
		// Download URLs come in both forms.
		attributes["hosted-state-download-url"] = "/api/state-versions/" + v.ID + "/hosted_state"
		if v.JSON != nil {
			attributes["hosted-json-state-download-url"] = s.URL + "/api/state-versions/" + v.ID + "/hosted_json_state"
		} else if v.takesJSON {
			attributes["hosted-json-state-upload-url"] = s.signUpload(v, StepUploadJSON)
		}
	}
	relationships := fields{"run": fields{"data": nil}, "created-by": related("users", "user-"+v.User)}
	if v.Run != "" {
		relationships["run"] = related("runs", v.Run)
	}
	return fields{"type": "state-versions", "id": v.ID, "attributes": attributes, "relationships": relationships}
}

func (s *Server) readVersion(r request) reply {
	return data(http.StatusOK, s.describeVersion(s.versions[r.PathValue("version")]))
}

func (s *Server) readCurrent(r request) reply {
	v := s.reportedCurrent(r.workspace)
	if v == nil {
		return notFound()
	}
	return data(http.StatusOK, s.describeVersion(v))
}

func (s *Server) listVersions(r request) reply {
	listed := slices.Clone(r.workspace.versions)
	if !s.opts.OldestFirst {
		slices.Reverse(listed)
	}
	return page(r, listed, s.describeVersion)
}

// readOutputs serves `terraform output` from json-state-outputs. Sensitive values are withheld.
func (s *Server) readOutputs(r request) reply {
	if r.workspace == nil || r.workspace.current == nil {
		return notFound()
	}
	var outputs map[string]output
	_ = json.Unmarshal(r.workspace.current.Outputs, &outputs) // Checked at creation; a version may have none.
	return page(r, slices.Sorted(maps.Keys(outputs)), func(name string) fields {
		o := outputs[name]
		if o.Sensitive {
			o.Value = nil
		}
		return fields{"type": "state-version-outputs", "id": "wsout-" + name, "attributes": fields{
			"name": name, "sensitive": o.Sensitive, "value": o.Value, "detailed-type": o.Type,
		}}
	})
}
