package platformtest

import (
	"bytes"
	"crypto/md5" //nolint:gosec // The platform's API names the algorithm.
	"crypto/rand"
	"encoding/hex"
	"errors"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

type contentKind int

const (
	rawState contentKind = iota
	jsonState
)

// object is what one signed URL allows: a single PUT, or any number of GETs.
type object struct {
	version *version
	kind    contentKind
	upload  bool
	// A run's file has these in place of a version.
	file  []byte
	owner *workspace
}

func (o object) workspace() *workspace {
	if o.version == nil {
		return o.owner
	}
	return o.version.workspace
}

func (o object) content() []byte {
	switch {
	case o.version == nil:
		return o.file
	case o.kind == jsonState:
		return o.version.JSON
	case o.version.generate != nil:
		return o.version.generate()
	}
	return o.version.Raw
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

		step, handle := StepUploadRaw, s.upload
		if r.Method == http.MethodGet {
			step, handle = StepFetch, s.fetch
		} else if o.kind == jsonState {
			step = StepUploadJSON
		}
		s.dispatch(w, request{Request: r}, step, found(handle))
	})
	return mux
}

func (s *Server) redirectTo(kind contentKind) handler {
	return func(r request) reply {
		o := object{version: s.versions[r.PathValue("version")], kind: kind}
		if o.version.Status != StatusFinalized || o.version.generate == nil && o.content() == nil {
			return notFound()
		}
		return reply{status: http.StatusFound, location: s.sign(o)}
	}
}

func (s *Server) fetch(r request) reply {
	o := s.objects[r.PathValue("secret")]
	if o.upload {
		return notFound()
	}
	return reply{status: http.StatusOK, content: o.content()}
}

func (s *Server) upload(r request) reply {
	secret := r.PathValue("secret")
	o := s.objects[secret]
	v := o.version
	switch {
	case r.Method != http.MethodPut || !o.upload:
		return notFound()
	case r.Header.Get("Authorization") != "":
		return refuse(http.StatusBadRequest, "a signed URL takes no token")
	case r.ContentLength < 0:
		return refuse(http.StatusLengthRequired, "an upload needs a Content-Length")
	case v.Status == StatusDiscarded:
		return refuse(http.StatusConflict, "the version was discarded")
	case o.kind == jsonState && s.opts.DiscardJSON:
	case o.kind == jsonState:
		// Terraform sends both at once, so JSON may arrive after the version has finalized.
		v.JSON = r.body
	case !v.describes(r.body):
		return refuse(http.StatusUnprocessableEntity, "the state does not match its md5, serial and lineage")
	default:
		v.Raw, v.finalizeAt = r.body, time.Now().Add(s.opts.FinalizeAfter)
		s.settle(v.workspace)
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
