//go:build e2e

package deploy_test

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statemill/statemill/e2e/s3test"
	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
	"github.com/statemill/statemill/pkg/jsonstate"
)

func get(t *testing.T, url string) (int, string) {
	t.Helper()
	resp, err := http.Get(url)
	stack.Must(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	stack.Must(t, err)
	return resp.StatusCode, string(body)
}

func TestThePodsRunAnApplyAndGiveEveryMetricThatIsWatched(t *testing.T) {
	t.Parallel()
	bucket, s := s3test.Start(t), stack.New(t, stack.Options{Platform: platformtest.Options{TLS: true}})
	queue := stack.NATS(t, "listen: 127.0.0.1:-1\nauthorization { user: statemill, password: nats-password }")
	for _, name := range []string{"acme/prod", "acme/followed", "acme/old"} {
		s.Platform.CreateWorkspace(name)
	}
	for _, name := range []string{"acme/followed", "acme/old"} {
		_, err := s.Platform.Write(name, ledgertest.State("lineage", 1, name))
		stack.Must(t, err)
	}
	given := secrets{
		"bucket":          {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"},
		"statemill-nats":  {"password": "nats-password"},
		"statemill-admin": {"token": stack.AdminToken},
		"platform-write":  {"token": platformtest.Token},
		"platform-read":   {"token": platformtest.ReadOnlyToken},
		"key":             {"key": s.CLI("keygen")},
		"sign-in":         {"secret": "client-secret"},
		"hook":            {"token": "hook-secret"},
		"authorities":     {"ca.crt": string(s.Platform.CertPEM())},
	}
	// Only the rule in most.yaml makes this key a state.
	followed := bucket.VersionedBucket(t)
	_, err := bucket.Client.PutObject(t.Context(), &s3.PutObjectInput{
		Bucket: &followed, Key: new(`envs/qa/"$x".state`), Body: bytes.NewReader(ledgertest.State("lineage", 1, "value")),
	})
	stack.Must(t, err)
	objects := manifests(t, "-f", "testdata/most.yaml", "--set", "nats.replicas=1,nats.url=nats://"+queue.Address+",platform.address="+s.Platform.URL,
		"--set-literal", "blobs.url="+bucket.URL(bucket.Bucket(t)), "--set-json", fmt.Sprintf("ingest.watchBuckets=[%q]", bucket.URL(followed)))

	token, err := base64.StdEncoding.DecodeString(find(t, objects, "Secret", fetcher).Data.Token)
	stack.Must(t, err)
	given[fetcher] = map[string]string{"token": string(token)}

	stages, containers := map[string]*stack.Process{}, map[string]container{}
	machine := node{t: t, runtime: t.TempDir(), image: buildImage(t), secrets: given, running: stages}
	for _, kind := range []string{"StatefulSet", "Deployment"} {
		for _, o := range objects {
			if o.Kind == kind && o.Metadata.Name != fetcher {
				cmd, c := machine.command(o), o.pod().Spec.Containers[0]
				stages[c.Name], containers[c.Name] = stack.Start(t, cmd.Path, stack.Listening, cmd.Env, cmd.Args[1:]...), c
			}
		}
	}
	s.Ingest = stages["ingest"]
	for name, role := range map[string]string{"backfill": "write", "retention": "admin"} {
		given[name] = map[string]string{"token": s.CLI("tokens", "create", name, "--role", role, "--workspaces", "*")}
	}
	for _, o := range objects {
		if o.Kind == "Job" || o.Kind == "CronJob" {
			if result := stack.Capture(t, machine.command(o)); result.Code != 0 {
				t.Errorf("%s: %s", o.Metadata.Name, result.Err)
			}
		}
	}
	project := tftest.New(t, "terraform")
	stack.UseBackend(project, s.URL(), "acme/prod")
	// Random text does not compress, so this state is spooled to the pod's /tmp.
	random := make([]byte, 5<<20)
	_, _ = rand.Read(random)
	project.Write("large", base64.StdEncoding.EncodeToString(random))
	project.Write("main.tf", `resource "terraform_data" "applied" { triggers_replace = sensitive(file("large")) }`)
	project.Run("init")
	project.Run("apply", "-auto-approve")
	s.Push("acme/absent", ledgertest.State("lineage", 1, "value"))
	s.Await("acme/prod", api.Latest, stack.Published)
	s.Await("acme/absent", api.Latest, func(v api.Version) bool { return v.Publish.Status == api.PublishStopped })
	s.Await("acme/followed", api.Latest, stack.Rendered)
	s.Await("acme/old", api.Latest, stack.Rendered)
	s.Await("acme/app-qa", api.Latest, stack.Rendered)

	if published := s.Platform.Versions("acme/prod"); !bytes.Equal(published[len(published)-1].JSON, project.Run("show", "-json")) {
		t.Error("the platform's JSON state is not Terraform's")
	}
	s.AwaitIndex()
	s.Try("query", "SELECT name FROM workspaces").Expect(t, 0, "acme/app-qa")
	s.Try("query", "SELECT address FROM resources").Expect(t, 0, "terraform_data.applied")
	s.Try("verify").Expect(t, 0, "and for new ones")
	s.Send("", "GET /ui/sign-in", "").Expect(t, http.StatusOK, "your identity provider")

	s.Push("acme/pet", []byte(`{"version":4,"serial":1,"lineage":"pet","resources":[{"mode":"managed","type":"random_pet","name":"a",
		"provider":"provider[\"registry.terraform.io/hashicorp/random\"]","instances":[{"attributes":{"id":"a-pet","keepers":null,"length":2,"prefix":null,"separator":"-"}}]}]}`))
	cmd := machine.command(find(t, objects, "Deployment", fetcher))
	fetching := stack.Start(t, cmd.Path, regexp.MustCompile(`(fetched a schema)`), cmd.Env, cmd.Args[1:]...)
	s.Await("acme/pet", api.Latest, func(v api.Version) bool { return v.Render.Fidelity == jsonstate.Inferred })
	fetching.Stop()

	var exposed strings.Builder
	for name, stage := range stages {
		for _, probe := range []string{containers[name].LivenessProbe.HTTPGet.Path, containers[name].ReadinessProbe.HTTPGet.Path, "/metrics"} {
			code, body := get(t, stage.Address+probe)
			exposed.WriteString(body)
			if code != http.StatusOK {
				t.Errorf("%s answers %s with %d", name, probe, code)
			}
		}
	}
	checkWatched(t, exposed.String())
	// Each is its container's first process, which the kernel gives only the signals that it handles.
	for _, stage := range stages {
		stage.Stop()
	}
}

var (
	selector = regexp.MustCompile(`(statemill_\w+)(?:\{([^}]*)\})?`)
	label    = regexp.MustCompile(`(\w+)[=!]`)
)

// checkWatched looks for each metric and label that an alert or a panel selects.
func checkWatched(t *testing.T, exposed string) {
	t.Helper()
	for _, file := range []string{"alerts.yaml", "dashboard.json"} {
		text, err := os.ReadFile(filepath.Join(tftest.Root(), "deploy", "chart", "files", file))
		stack.Must(t, err)
		selectors := selector.FindAllStringSubmatch(string(text), -1)
		if len(selectors) == 0 {
			t.Errorf("%s selects no metric", file)
		}
		for _, s := range selectors {
			sample := regexp.MustCompile(`(?m)^` + s[1] + `[{ ].*`).FindString(exposed)
			if sample == "" {
				t.Errorf("%s: no stage gives %s", file, s[1])
			}
			for _, l := range label.FindAllStringSubmatch(s[2], -1) {
				// Prometheus adds the namespace.
				if l[1] != "namespace" && !strings.Contains(sample, l[1]+"=") {
					t.Errorf("%s: %s has no label %s", file, s[1], l[1])
				}
			}
		}
	}
}

func TestPrometheusLoadsTheAlertsAndThePanelsQueries(t *testing.T) {
	t.Parallel()
	files, listen := filepath.Join(tftest.Root(), "deploy", "chart", "files"), startPrometheus(t)

	guide, err := os.ReadFile(filepath.Join(tftest.Root(), "docs", "operations.md"))
	stack.Must(t, err)
	_, rules := get(t, "http://"+listen+"/api/v1/rules")
	alerts := regexp.MustCompile(`"name":"(Statemill\w+)"`).FindAllStringSubmatch(rules, -1)
	if len(alerts) == 0 {
		t.Errorf("Prometheus has no alerts: %s", rules)
	}
	for _, alert := range alerts {
		if !bytes.Contains(guide, []byte(alert[1])) {
			t.Errorf("the operations guide does not say what to do for %s", alert[1])
		}
	}

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	text, err := os.ReadFile(filepath.Join(files, "dashboard.json"))
	stack.Must(t, errors.Join(err, json.Unmarshal(text, &dashboard)))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			query := strings.NewReplacer("$namespace", namespace, "$__rate_interval", "1m").Replace(target.Expr)
			if code, body := get(t, "http://"+listen+"/api/v1/query?query="+url.QueryEscape(query)); code != http.StatusOK {
				t.Errorf("%s: %s", query, body)
			}
		}
	}
}
