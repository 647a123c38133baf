//go:build e2e

package schemas_test

import (
	"archive/zip"
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/pkg/jsonstate"
)

var randomReleases = []string{"2.3.0", "3.1.0", "3.4.3", "3.6.3", "3.9.0"}

func registryWithRandom(t *testing.T) *fakeRegistry {
	t.Helper()
	r := newFakeRegistry(t)
	for _, version := range randomReleases {
		r.publishRandom(t, version)
	}
	return r
}

func TestTerraformAndFetchInstallFromTheSameRegistryAndMirror(t *testing.T) {
	t.Parallel()
	r := newFakeRegistry(t)
	r.token = "registry-token"
	r.publishRandom(t, "3.9.0")
	credentials := fmt.Sprintf("credentials %q {\n  token = %q\n}\n", r.Listener.Addr(), r.token)
	for name, c := range map[string]struct {
		source, method string
		flags          []string
	}{
		"registry": {r.address("random"), fmt.Sprintf("direct { include = [%q] }", r.address("*")), nil},
		"mirror":   {random, fmt.Sprintf("network_mirror { url = %q }", r.mirrorURL()), []string{"--mirror", r.mirrorURL()}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, s := tftest.New(t, "terraform"), r.newStack(t)
			p.Env = append(p.Env, "SSL_CERT_FILE="+r.cert)
			p.Configure(credentials + "provider_installation {\n" + c.method + "\n}\n")
			p.Write("main.tf", requiredProvider("random", c.source, "3.9.0")+resources)
			p.Run("init")
			p.Run("apply", "-auto-approve")
			want := string(p.Run("show", "-json"))
			stack.Must(t, os.RemoveAll(filepath.Join(p.Dir, ".terraform")))

			fetch := append([]string{"schemas", "fetch"}, c.flags...)
			runIn(t, p.Dir, s, fetch...).Expect(t, 1, "terraform login")
			s.Env = append(s.Env, "TF_CLI_CONFIG_FILE="+s.File([]byte(credentials)))
			runIn(t, p.Dir, s, fetch...).Expect(t, 0, "downloading "+c.source+" 3.9.0")
			if got := runIn(t, p.Dir, s, "show", "--min-fidelity", "exact"); got.Out != want {
				t.Errorf("got %+v\nwant %s", got, want)
			}
		})
	}
}

func TestFetchForFindsTheReleaseThatWroteAState(t *testing.T) {
	t.Parallel()
	r := registryWithRandom(t)
	for _, version := range []string{"2.3.0", "3.1.0", "3.9.0"} {
		p, path := applyProject(t, version)
		s := r.newStack(t)
		state, before := s.File(read(t, path)), r.downloads.Load()
		s.Try("show", state, "--min-fidelity", "inferred").Expect(t, 1, "schemas fetch --for")
		s.Try("schemas", "fetch", "--for", state, "--mirror", r.mirrorURL()).Expect(t, 0, "fits 2 instances")
		if got, want := s.CLI("show", state, "--min-fidelity", "inferred"), string(p.Run("show", "-json")); got != want {
			t.Errorf("%s: got\n%swant\n%s", version, got, want)
		}
		s.CLI("schemas", "fetch", "--for", state, "--mirror", r.mirrorURL())
		if downloads := r.downloads.Load() - before; downloads > 4 {
			t.Errorf("%s: two searches among %d releases took %d downloads", version, len(randomReleases), downloads)
		}
	}
}

func TestFetchingWhatIsMissingImprovesVersionsAndUnblocksPublishing(t *testing.T) {
	t.Parallel()
	r := registryWithRandom(t)
	s := stack.Run(t, stack.Options{Env: []string{"SSL_CERT_FILE=" + r.cert, "STATEMILL_PUBLISH=acme/old"}})
	s.Platform.CreateWorkspace("acme/old")
	old, oldState := applyProject(t, "3.1.0")
	recent, recentState := applyProject(t, "3.6.3")
	s.CLI("push", "acme/old", s.File(read(t, oldState)))
	s.CLI("push", "acme/pinned", recentState, "--lock-file", filepath.Join(recent.Dir, ".terraform.lock.hcl"))
	s.Await("acme/pinned", api.Latest, hasFidelity(jsonstate.Partial))
	s.Await("acme/old", api.Latest, func(v api.Version) bool { return v.Publish.Reason == "waiting_for_schema" })
	if listed := s.CLI("schemas", "list"); !regexp.MustCompile(`random +3.6.3 +1 +1\n`).MatchString(listed) {
		t.Errorf("the list lacks the pinned version:\n%s", listed)
	}

	s.CLI("schemas", "fetch", "--missing", "--mirror", r.mirrorURL())
	s.Await("acme/pinned", api.Latest, hasFidelity(jsonstate.Exact))
	s.Await("acme/old", api.Latest, hasFidelity(jsonstate.Inferred))
	s.Await("acme/old", api.Latest, stack.Published)
	if got, want := s.Platform.Versions("acme/old")[0].JSON, old.Run("show", "-json"); !bytes.Equal(got, want) {
		t.Errorf("the platform has\n%swant\n%s", got, want)
	}
	before := r.downloads.Load()
	s.Try("schemas", "fetch", "--missing", "--mirror", r.mirrorURL()).Expect(t, 0, "no stored version lacks a schema")
	if r.downloads.Load() != before {
		t.Error("a second run downloaded something")
	}
	s.Try("rerender", "acme/*", "--below", "exact").Expect(t, 0, "queued 1 version")
}

func TestAStateCannotChooseAProviderThatIsNotAllowed(t *testing.T) {
	t.Parallel()
	r := newFakeRegistry(t)
	r.publishRandom(t, "3.9.0")
	s := r.newStack(t)
	_, path := applyProject(t, "3.9.0")
	state := s.File(bytes.ReplaceAll(read(t, path), []byte(random), []byte(r.address("random"))))
	s.Try("schemas", "fetch", "--for", state).Expect(t, 1, "--allow")
	if r.downloads.Load() != 0 {
		t.Error("it was downloaded")
	}
	s.Try("schemas", "fetch", "--for", state, "--allow", r.address("*")).Expect(t, 0, "fits 2 instances")
}

func TestABadPackageIsReportedAndNotCached(t *testing.T) {
	t.Parallel()
	const program = "terraform-provider-bad"
	link := zip.FileHeader{Name: program}
	link.SetMode(fs.ModeSymlink)
	for name, c := range map[string]struct {
		header zip.FileHeader
		// script runs after lines that start a child process, and report the process IDs and any secret in the environment.
		script, lockFile, timeout, message string
		corrupt                            func(*testing.T, *release)
		runs                               bool
	}{
		"wrong checksum":      {message: "does not match any checksum", corrupt: func(_ *testing.T, r *release) { r.sha256 = strings.Repeat("0", 64) }},
		"wrong signature":     {message: "signature", corrupt: func(t *testing.T, r *release) { r.signer = newKey(t) }},
		"not the lock file's": {message: "the lock file records", lockFile: `hashes = ["h1:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="]`},
		"escapes":             {message: "would escape its folder", header: zip.FileHeader{Name: "../" + program}},
		"is a link":           {message: "is a link", header: link},
		"expands":             {message: "expands past the limit", header: zip.FileHeader{Name: program, UncompressedSize64: 3 << 30}},
		"hangs":               {message: "did not answer within 2s", script: "wait", timeout: "2s", runs: true},
		"crashes":             {message: "panic: out of luck", script: "echo 'panic: out of luck' >&2; exit 2", runs: true},
		"prints junk":         {message: "not a provider", script: "echo hello; wait", runs: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newFakeRegistry(t)
			s := r.newStack(t)
			c.header.Name = cmp.Or(c.header.Name, program)
			// A confined script has only the shell's own commands, so the child counts to pass the time.
			script := `#!/bin/sh
while [ $((i += 1)) -lt 100000000 ]; do :; done >/dev/null 2>&1 &
case $(export -p) in *TOKEN* | *AWS_*) leak=leaked ;; esac
echo "processes $$ $! $leak" >&2
` + c.script
			if published := r.publish("bad", "1.0.0", archive(t, c.header, []byte(script))); c.corrupt != nil {
				c.corrupt(t, published)
			}
			lockFile := s.File(fmt.Appendf(nil, "provider %q {\n  version = \"1.0.0\"\n  %s\n}\n", r.address("bad"), c.lockFile))
			result := s.Try("schemas", "fetch", "--lock-file", lockFile, "--provider-timeout", cmp.Or(c.timeout, "2m"))
			result.Expect(t, 1, c.message)
			expectEmptyCache(t, s)

			report := regexp.MustCompile(`processes (\d+ \d+)( leaked)?`).FindStringSubmatch(result.Err)
			if ran := report != nil; ran != c.runs {
				t.Fatalf("the provider ran: %v", ran)
			}
			if !c.runs {
				return
			}
			if report[2] != "" {
				t.Error("the provider was given a token or a cloud variable")
			}
			for pid := range strings.FieldsSeq(report[1]) {
				ledgertest.Eventually(t, "process "+pid+" ends", func() bool {
					status, err := os.ReadFile("/proc/" + pid + "/status")
					return err != nil || bytes.Contains(status, []byte("zombie"))
				})
			}
		})
	}
}

func TestSyncWithAScopedTokenPinsAndSaysWhatFetchesTheSchema(t *testing.T) {
	t.Parallel()
	r := registryWithRandom(t)
	s := stack.Run(t, stack.Options{Env: []string{"SSL_CERT_FILE=" + r.cert}})
	project, state := applyProject(t, "3.6.3")
	token := strings.TrimSpace(s.CLI("tokens", "create", "ci", "--grant", "write:acme/prod", "--grant", "schemas:acme/prod"))
	stack.Must(t, os.RemoveAll(filepath.Join(project.Dir, ".terraform", "providers"))) // It runs none.
	s.Try("schemas", "sync", "acme/other", project.Dir, "--token", token).Expect(t, 1, "the role write")
	synced := s.Try("schemas", "sync", "acme/prod", project.Dir, "--token", token)
	synced.Expect(t, 0, "needs the role schemas")
	s.Push("acme/prod", read(t, state))
	s.Await("acme/prod", api.Latest, hasFidelity(jsonstate.Partial))

	_, advice, _ := strings.Cut(synced.Err, "`statemill ")
	advice, _, _ = strings.Cut(advice, "`")
	s.CLI(append(strings.Fields(advice), "--mirror", r.mirrorURL())...)
	s.Await("acme/prod", api.Latest, hasFidelity(jsonstate.Exact))
}

func TestAServerFetchesWhatAScopedSyncPinsAndReplacesADeletedForgery(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{Env: []string{"STATEMILL_SCHEMA_FETCH=true", "STATEMILL_SCHEMA_MIRROR=" + tftest.Mirror()}})
	project, state := applyProject(t, "3.6.3")
	token := strings.TrimSpace(s.CLI("tokens", "create", "ci", "--grant", "schemas:acme/*"))
	s.Try("schemas", "sync", "acme/prod", project.Dir, "--token", token).Expect(t, 0, "left for the server to fetch")
	ledgertest.Eventually(t, "the pinned release is cached", func() bool { return strings.Contains(s.CLI("schemas", "list"), "3.6.3") })
	s.Push("acme/prod", read(t, state))
	s.Await("acme/prod", api.Latest, hasFidelity(jsonstate.Exact))

	forgery := project.Write("forgery.json", `{"provider_schemas":{"`+random+`":{"resource_schemas":{"random_pet":{"block":{}}}}}}`)
	s.Try("schemas", "import", forgery, "--pin", "random=3.6.3", "--replace", "--token", token).Expect(t, 1, "every workspace")
	s.CLI("schemas", "import", forgery, "--pin", "random=3.6.3", "--replace")
	s.Await("acme/prod", api.Latest, func(v api.Version) bool { return v.Render.Fidelity != jsonstate.Exact })
	s.Try("schemas", "delete", "random@3.6.3", "--token", token).Expect(t, 1, "every workspace")
	s.Try("schemas", "delete", "random@3.6.3").Expect(t, 0, "random 3.6.3: deleted")
	s.Await("acme/prod", api.Latest, hasFidelity(jsonstate.Exact))
}

func TestDeleteTakesAReleaseOutOfTheLocalCache(t *testing.T) {
	t.Parallel()
	s := stack.New(t, stack.Options{})
	s.CLI("schemas", "fetch", "random@3.6.3", "--mirror", tftest.Mirror())
	s.Try("schemas", "delete", "random").Expect(t, 2, "give the version too")
	s.Try("schemas", "delete", "random@3.6.3").Expect(t, 0, "deleted")
	s.Try("schemas", "delete", "random@3.6.3").Expect(t, 1, "is not cached")
	expectEmptyCache(t, s)
}
