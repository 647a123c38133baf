package platformtest

import (
	"bytes"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const mediaType = "application/vnd.api+json"

type handler func(request) reply

func (s *Server) apiRoutes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /.well-known/terraform.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"tfe.v2":"/api/v2/","tfe.v2.1":"/api/v2/","tfe.v2.2":"/api/v2/","state.v2":"/api/v2/"}`)
	})
	for _, route := range []struct {
		pattern string
		step    Step
		handle  handler
	}{
		{"GET /api/v2/ping", StepOther, func(request) reply { return reply{status: http.StatusNoContent} }},
		{"GET /api/v2/organizations/{org}/entitlement-set", StepOther, entitlements},
		{"GET /api/v2/organizations/{org}/workspaces", StepListWorkspaces, s.listWorkspaces},
		{"GET /api/v2/organizations/{org}/workspaces/{name}", StepReadWorkspace, s.readWorkspace},
		{"GET /api/v2/workspaces/{workspace}", StepReadWorkspace, s.readWorkspace},
		{"POST /api/v2/workspaces/{workspace}/actions/lock", StepLock, s.lock},
		{"POST /api/v2/workspaces/{workspace}/actions/unlock", StepUnlock, s.unlock},
		{"GET /api/v2/workspaces/{workspace}/current-state-version", StepReadCurrent, s.readCurrent},
		{"GET /api/v2/workspaces/{workspace}/current-state-version-outputs", StepOther, s.readOutputs},
		{"POST /api/v2/workspaces/{workspace}/state-versions", StepCreate, s.create},
		{"GET /api/v2/state-versions", StepListVersions, s.listVersions},
		{"GET /api/v2/state-versions/{version}", StepReadVersion, s.readVersion},
		{"GET /api/state-versions/{version}/hosted_state", StepDownload, s.downloadRaw},
		{"GET /api/state-versions/{version}/hosted_json_state", StepDownload, s.downloadJSON},
		{"GET /api/v2/organizations", StepOther, s.listOrganizations},
		{"GET /api/v2/runs/{run}/plan/json-schema", StepRunSchemas, s.redirectToRun(func(r Run) []byte { return r.Schemas })},
		{"GET /api/v2/runs/{run}/configuration-version/download", StepConfiguration, s.redirectToRun(func(r Run) []byte { return r.Configuration })},
		{"/", StepOther, func(request) reply { return notFound() }},
	} {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			user, refusal := s.admit(w.Header(), r)
			if user == "" {
				refusal.send(w)
				return
			}
			s.dispatch(w, request{Request: r, user: user}, route.step, route.handle)
		})
	}
	return mux
}

func entitlements(request) reply {
	return data(http.StatusOK, fields{
		"type": "entitlement-sets", "id": "org-standin",
		"attributes": fields{"state-storage": true, "operations": true},
	})
}

// window counts one user's requests in one second.
type window struct {
	end  time.Time
	used int
}

// admit counts an API request and returns its user, or the reply that refuses it.
func (s *Server) admit(header http.Header, r *http.Request) (string, reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests.API++
	s.requests.ByMethod[r.Method]++
	header.Set("TFP-API-Version", "2.6")

	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	user := map[string]string{Token: User, ReadOnlyToken: User, OtherToken: OtherUser}[token]
	switch {
	case user == "":
		return "", refuse(http.StatusUnauthorized, "unknown token")
	case !s.withinRate(header, user):
		s.requests.Limited++
		return "", refuse(http.StatusTooManyRequests, "You have exceeded the API's rate limit.")
	case r.Method == http.MethodGet:
		return user, reply{}
	case token == ReadOnlyToken:
		return "", notFound()
	case r.ContentLength != 0 && r.Header.Get("Content-Type") != mediaType:
		return "", refuse(http.StatusUnsupportedMediaType, "the content type must be %s", mediaType)
	}
	return user, reply{}
}

func (s *Server) withinRate(header http.Header, user string) bool {
	limit := s.opts.RateLimit
	if limit == 0 {
		return true
	}
	now := time.Now()
	w := s.windows[user]
	if w == nil || now.After(w.end) {
		w = &window{end: now.Add(time.Second)}
		s.windows[user] = w
	}
	w.used++
	header.Set("X-RateLimit-Limit", strconv.Itoa(limit))
	header.Set("X-RateLimit-Remaining", strconv.Itoa(max(0, limit-w.used)))
	header.Set("X-RateLimit-Reset", strconv.FormatFloat(w.end.Sub(now).Seconds(), 'f', 3, 64))
	return w.used <= limit
}

// dispatch runs a handler under the server's lock, with any injected fault around it.
func (s *Server) dispatch(w http.ResponseWriter, r request, step Step, handle handler) {
	// The body is read first: a cut-off request must have no effect, and net/http only notices that
	// a paused request's client has gone once the body is consumed.
	body := bytes.NewBuffer(make([]byte, 0, max(0, r.ContentLength)+bytes.MinRead))
	if _, err := body.ReadFrom(r.Body); err != nil {
		panic(http.ErrAbortHandler)
	}
	r.body = body.Bytes()

	s.mu.Lock()
	s.requests.ByStep[step]++
	r.workspace = s.workspaceOf(r.Request)
	fault := s.takeFault(step, r.workspace)
	s.mu.Unlock()

	fault.apply(w, r.Request, func() reply {
		s.mu.Lock()
		defer s.mu.Unlock()
		if r.workspace != nil {
			s.finalizeIfDue(r.workspace)
		} else if step != StepOther && step != StepListWorkspaces {
			return notFound() // Every other step is about one workspace.
		}
		return handle(r)
	})
}

// workspaceOf finds the workspace that a request is about, if any.
func (s *Server) workspaceOf(r *http.Request) *workspace {
	if v := s.versions[r.PathValue("version")]; v != nil {
		return v.workspace
	}
	if o, ok := s.objects[r.PathValue("secret")]; ok {
		return o.workspace
	}
	if run, ok := s.runs[r.PathValue("run")]; ok {
		return run.workspace
	}
	if id := r.PathValue("workspace"); id != "" {
		return s.workspaces[id]
	}
	if name := r.PathValue("name"); name != "" {
		return s.named(r.PathValue("org") + "/" + name)
	}
	query := r.URL.Query()
	return s.named(query.Get("filter[organization][name]") + "/" + query.Get("filter[workspace][name]"))
}

// named ignores case, as the platform does.
func (s *Server) named(name string) *workspace { return s.workspaces[strings.ToLower(name)] }

// page answers with the part of a listing that the request asks for.
func page[T any](r request, items []T, describe func(T) fields) reply {
	setting := func(name string, fallback int) int {
		if n, err := strconv.Atoi(r.URL.Query().Get(name)); err == nil && n > 0 {
			return n
		}
		return fallback
	}
	size, number := min(100, setting("page[size]", 20)), setting("page[number]", 1)
	pages := max(1, (len(items)+size-1)/size)
	resources := []fields{}
	for _, item := range items[min(len(items), (number-1)*size):min(len(items), number*size)] {
		resources = append(resources, describe(item))
	}
	pagination := fields{"current-page": number, "next-page": nil, "total-pages": pages, "total-count": len(items)}
	if number < pages {
		pagination["next-page"] = number + 1
	}
	return reply{status: http.StatusOK, document: fields{"data": resources, "meta": fields{"pagination": pagination}}}
}
