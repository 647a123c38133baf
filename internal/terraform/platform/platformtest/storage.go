package platformtest

import (
	"bytes"
	"cmp"
	"crypto/md5" //nolint:gosec // The platform's API names the algorithm.
	"crypto/rand"
	"encoding/hex"
	"errors"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// object is what one signed URL allows: a single upload to a version, or any number of downloads.
type object struct {
	workspace *workspace
	// step is StepFetch, which has content, or an upload, which has a version.
	step    Step
	content func() []byte
	version *version
}

func (s *Server) signUpload(v *version, step Step) string {
	return s.sign(object{workspace: v.workspace, step: step, version: v})
}

func (s *Server) sign(o object) string {
	secret := rand.Text()
	s.objects[secret] = o
	return s.storage.URL + SignedPath + secret
}

func (s *Server) storageRoutes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc(SignedPath+"{secret}", func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests.ByMethod[r.Method]++
		if r.Header.Get("Authorization") != "" {
			s.requests.TokensAtStorage++
		}
		o := s.objects[r.PathValue("secret")]
		s.mu.Unlock()

		if r.Method == http.MethodGet && o.step == StepFetch {
			s.dispatch(w, request{Request: r}, StepFetch, func(request) reply { return reply{status: http.StatusOK, content: o.content()} })
		} else {
			s.dispatch(w, request{Request: r}, cmp.Or(o.step, StepUploadRaw), s.upload)
		}
	})
	return mux
}

func (s *Server) downloadRaw(r request) reply {
	v := s.versions[r.PathValue("version")]
	if v.generate != nil {
		return s.redirect(r, http.StatusFound, v.Status == StatusFinalized, v.generate)
	}
	return s.redirect(r, http.StatusFound, v.Status == StatusFinalized && v.Raw != nil, func() []byte { return v.Raw })
}

func (s *Server) downloadJSON(r request) reply {
	v := s.versions[r.PathValue("version")]
	return s.redirect(r, http.StatusFound, v.Status == StatusFinalized && v.JSON != nil, func() []byte { return v.JSON })
}

// redirect answers with a signed URL for content, if that exists.
func (s *Server) redirect(r request, status int, exists bool, content func() []byte) reply {
	if !exists {
		return notFound()
	}
	return reply{status: status, location: s.sign(object{workspace: r.workspace, step: StepFetch, content: content})}
}

func (s *Server) upload(r request) reply {
	secret := r.PathValue("secret")
	o := s.objects[secret]
	v := o.version
	switch {
	case r.Method != http.MethodPut || v == nil:
		return notFound()
	case r.Header.Get("Authorization") != "":
		return refuse(http.StatusBadRequest, "a signed URL takes no token")
	case r.ContentLength < 0:
		return refuse(http.StatusLengthRequired, "an upload needs a Content-Length")
	case v.Status == StatusDiscarded:
		return refuse(http.StatusConflict, "the version was discarded")
	case o.step == StepUploadJSON && s.opts.DiscardJSON:
	case o.step == StepUploadJSON:
		// Terraform sends both at once, so JSON may arrive after the version has finalized.
		v.JSON = r.body
	case !v.describes(r.body):
		return refuse(http.StatusUnprocessableEntity, "the state does not match its md5, serial and lineage")
	default:
		v.Raw, v.finalizeAt = r.body, time.Now().Add(s.opts.FinalizeAfter)
		s.finalizeIfDue(v.workspace)
	}
	delete(s.objects, secret)
	return reply{status: http.StatusOK}
}

// describes reports whether raw is the state that v was created for.
func (v *version) describes(raw []byte) bool {
	actual, err := identify(raw)
	return err == nil && actual.MD5 == v.MD5 && actual.Serial == v.Serial &&
		(v.Lineage == "" || actual.Lineage == v.Lineage)
}

// identify returns raw's serial, lineage and MD5. It stops parsing once it has them, which in a
// real state is within the first lines.
func identify(raw []byte) (Version, error) {
	sum := md5.Sum(raw) //nolint:gosec // The platform's API names the algorithm.
	v := Version{MD5: hex.EncodeToString(sum[:])}
	wanted := map[string]any{"serial": &v.Serial, "lineage": &v.Lineage}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(raw), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	_, err := decoder.ReadToken()
	for err == nil && len(wanted) > 0 && decoder.PeekKind() == '"' {
		var name string
		if err = json.UnmarshalDecode(decoder, &name); err != nil {
			break
		}
		if target, ok := wanted[name]; ok {
			delete(wanted, name)
			err = json.UnmarshalDecode(decoder, target)
		} else {
			err = decoder.SkipValue()
		}
	}
	if err != nil || len(wanted) > 0 {
		return Version{}, errors.New("not a state file with a serial and a lineage")
	}
	return v, nil
}
