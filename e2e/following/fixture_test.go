//go:build e2e

package following_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/statemill/statemill/e2e/s3test"
	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

const (
	appKey, app = "app/terraform.tfstate", "acme/app"
	appState    = "/v1/workspaces/acme/app/state"
)

// fixture is an empty bucket, and a statemill that has not started.
type fixture struct {
	*bucket
	*stack.Stack
	t *testing.T
}

// runCases gives each case its own fixture, on one S3 server.
func runCases(t *testing.T, cases map[string]func(fixture)) {
	t.Parallel()
	server := s3test.Start(t)
	for name, run := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(fixture{newBucketOn(t, server), stack.New(t, stack.Options{Env: []string{"STATEMILL_WATCH_INTERVAL=100ms", "STATEMILL_LEASE=2s"}}), t})
		})
	}
}

// serve starts the server, in place of any that runs.
func (f fixture) serve(flags ...string) {
	if f.Ingest != nil {
		f.Ingest.Stop()
	}
	f.Ingest = f.Start("statemill", append([]string{"serve"}, flags...)...)
}

func (f fixture) follow(flags ...string) {
	f.serve(append([]string{"--watch-bucket", f.url(""), "--watch-org", "acme"}, flags...)...)
}

// state has an instance whose ID is id-SERIAL.
func state(serial uint64) []byte {
	return fmt.Appendf(nil, `{"version":4,"terraform_version":"1.15.5","serial":%d,"lineage":"one","resources":[{"mode":"managed","type":"terraform_data",`+
		`"name":"a","provider":"provider[\"terraform.io/builtin/terraform\"]","instances":[{"attributes":{"id":"id-%[1]d"}}]}]}`, serial)
}

func gzipped(content []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(content)
	_ = w.Close()
	return packed.Bytes()
}

// write puts states at a key, and waits until the last is the workspace's current version.
func (f fixture) write(key, workspace string, serials ...uint64) {
	f.t.Helper()
	for _, serial := range serials {
		f.put(key, state(serial))
	}
	f.awaitSerial(workspace, serials[len(serials)-1])
}

func (f fixture) awaitSerial(workspace string, serial uint64) api.Version {
	f.t.Helper()
	return f.Await(workspace, api.Latest, func(v api.Version) bool { return v.Serial == serial && stack.Rendered(v) })
}

// timeline lists the serials, oldest first, with an h after those that are history.
func (f fixture) timeline(workspace string) string {
	f.t.Helper()
	var words []string
	for _, v := range slices.Backward(f.Versions(workspace)) {
		words = append(words, fmt.Sprint(v.Serial, map[bool]string{false: "h"}[v.Live]))
	}
	return strings.Join(words, " ")
}

func (f fixture) workspaces() (names []string) {
	f.t.Helper()
	all, err := iters.Collect(f.Client().Matching(f.t.Context(), "*"))
	stack.Must(f.t, err)
	for _, ws := range all {
		names = append(names, ws.Name.String())
	}
	slices.Sort(names)
	return names
}

// awaitStatus returns what `status` prints, once that has a text.
func (f fixture) awaitStatus(text string) (printed string) {
	f.t.Helper()
	defer func() {
		if f.t.Failed() {
			f.t.Log(printed)
		}
	}()
	ledgertest.Eventually(f.t, "status says "+text, func() bool {
		printed = f.CLI("status")
		return strings.Contains(printed, text)
	})
	return printed
}

// advisedRules returns the --map and --watch-map flags that a message advises, as a shell would pass them.
func advisedRules(message string) (flags []string) {
	for _, match := range regexp.MustCompile(`(--(?:watch-)?map) '([^']*)'`).FindAllStringSubmatch(message, -1) {
		if flag := match[1] + "=" + match[2]; !slices.Contains(flags, flag) {
			flags = append(flags, flag)
		}
	}
	return flags
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}
