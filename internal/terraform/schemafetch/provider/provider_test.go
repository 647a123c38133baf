//go:build unix

package provider

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// script writes a package in whose executable `serve KIND` becomes one of this binary's providers.
func script(t *testing.T, body string) Program {
	t.Helper()
	return scriptIn(t, t.TempDir(), body)
}

func scriptIn(t *testing.T, dir, body string) Program {
	t.Helper()
	self, err := os.Executable()
	must(t, errors.Join(err, os.MkdirAll(dir, 0o700)))
	// A child that another test forks while a file is open would make it too busy to execute.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if binary := filepath.Join(dir, "binary"); os.Link(self, binary) != nil {
		data, err := os.ReadFile(self)
		must(t, errors.Join(err, os.WriteFile(binary, data, 0o700)))
	}
	path := filepath.Join(dir, "provider")
	must(t, os.WriteFile(path, fmt.Appendf(nil, "#!/bin/sh\nserve() { exec '%s/binary' serve $1; }\n%s\n", dir, body), 0o700))
	return Program{Executable: path, Dir: dir}
}

func TestReadReturnsSchemasInTerraformsFormat(t *testing.T) {
	t.Parallel()
	for kind, schemas := range map[string]string{
		"v5": `{
			"resource_schemas": {"thing_a": {"version": 2, "block": {
				"attributes": {"key": {"type": "string", "sensitive": true}, "once": {"type": "number", "write_only": true}},
				"block_types": {"rule": {"nesting_mode": "set", "block": {"attributes": {"ports": {"type": ["list", "number"]}}}}}}}},
			"data_source_schemas": {"thing_b": {"version": 0, "block": {}}}}`,
		"v6": `{
			"resource_schemas": {"thing_a": {"version": 0, "block": {"attributes": {
				"users": {"nested_type": {"nesting_mode": "map", "attributes": {"once": {"type": "bool", "write_only": true}}}}}}}},
			"resource_identity_schemas": {"thing_a": {"version": 1, "attributes": {"id": {"type": "string"}}}}}`,
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			dump, err := Read(t.Context(), script(t, "serve "+kind), address, time.Hour)
			must(t, err)
			var got, want any
			must(t, json.Unmarshal(dump, &got))
			must(t, json.Unmarshal(fmt.Appendf(nil, `{"format_version": "1.0", "provider_schemas": {%q: %s}}`, address, schemas), &want))
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestReadExplainsAFailure(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ script, want string }{
		"error diagnostic":    {"serve diagnostic", "the provider reports an error: no licence: buy one"},
		"panic during a call": {"serve panic", "panic: out of luck"},
		"exit at the start":   {`printf '{"log":1}\none\n\ntwo\nthree\nfour\n' >&2; exit 3`, "It said:\n  one\n  two\n  three"},
		"not a provider":      {"echo hello", `it printed "hello" in place of the handshake`},
		"protocol 4":          {"echo '1|4|unix|socket|grpc'", ErrProtocol.Error()},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := Read(t.Context(), script(t, c.script), address, time.Hour)
			if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "four") {
				t.Errorf("got %v, want %q", err, c.want)
			}
			if errors.Is(err, ErrProtocol) != (name == "protocol 4") {
				t.Errorf("ErrProtocol does not classify %v correctly", err)
			}
		})
	}
}

func TestReadFailsForAMissingExecutable(t *testing.T) {
	t.Parallel()
	if _, err := Read(t.Context(), Program{Executable: filepath.Join(t.TempDir(), "missing")}, address, time.Hour); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestReadTimesOut(t *testing.T) {
	t.Parallel()
	_, err := Read(t.Context(), script(t, "serve hang"), address, time.Millisecond)
	if err == nil || !strings.Contains(err.Error(), "did not answer within 1ms") {
		t.Errorf("got %v", err)
	}
}

func TestCancellingKillsTheProvidersChildren(t *testing.T) {
	t.Parallel()
	program := script(t, `serve hang < "${0%/*}/fifo" & wait`)
	fifo := filepath.Join(program.Dir, "fifo")
	must(t, syscall.Mkfifo(fifo, 0o600))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error, 1)
	go func() {
		_, err := Read(ctx, program, address, time.Hour)
		result <- err
	}()
	child, err := os.OpenFile(fifo, os.O_WRONLY, 0) // This waits for the child to open the other end.
	must(t, err)
	defer child.Close()

	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	// The child reads nothing, so a write that overfills the pipe ends only when the child has exited.
	if _, err := child.Write(make([]byte, 4<<20)); !errors.Is(err, syscall.EPIPE) {
		t.Errorf("got %v", err)
	}
}

func TestAProviderGetsNoSecretsAndATemporaryHome(t *testing.T) {
	t.Setenv("TF_TOKEN_registry_test", "secret")
	_, err := Read(t.Context(), script(t, `echo "$TF_TOKEN_registry_test:$HOME" >&2`), address, time.Hour)
	_, said, _ := strings.Cut(fmt.Sprint(err), "It said:")
	token, home, _ := strings.Cut(strings.TrimSpace(said), ":")
	if _, err := os.Stat(home); token != "" || home == "" || !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the provider had the token %q and the home %q, for which Stat returns %v", token, home, err)
	}
}
