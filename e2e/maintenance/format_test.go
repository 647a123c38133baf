package maintenance_test

import (
	"archive/zip"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/internal/store/record"
)

var addSample = flag.Bool("add-sample", false, "write testdata/format-N.zip for a new storage format")

// expectedFile is the file in each sample that holds what readEverything must return for it.
const expectedFile = "answers.txt"

func readEverything(s *stack.Stack) (all string) {
	for _, workspace := range []string{prod, "acme/Old"} {
		for _, v := range s.Versions(workspace) {
			all += fmt.Sprintln(v.ID, v.Serial, v.Lineage, v.Time.UnixMicro(), v.Live, v.Pins, v.Render.Fidelity, v.Publish.PlatformID)
			all += s.CLI("get", workspace, v.ID, "--raw") + s.Try("get", workspace, v.ID).Out + s.Try("get", workspace, v.ID, "--redact").Out
		}
	}
	for token := range s.Client().Tokens(context.Background()) {
		all += fmt.Sprintln(token.Name, token.Role, token.Workspaces)
	}
	for failure := range s.Client().Failures(context.Background()) {
		all += fmt.Sprintln(failure.ID, failure.Reason)
	}
	return all + s.Send(stack.AdminToken, "GET "+statePath, "").Body + s.Send(stack.AdminToken, "GET /v1/workspaces/acme/prod/pins", "").Body
}

// writeSample stores one of everything. A sample that exists is never written again.
func writeSample(t *testing.T) {
	s, _ := startPublishing(t, stack.Options{}, 2)
	s.CLI("delete", prod, "--before", "2999-01-01", "--yes")
	s.CacheFleetSchemas()
	stack.Must(t, s.Client().SetPins(t.Context(), stack.Workspace(t, prod), fleet.Pins()))
	s.CLI("tokens", "create", "ci", "--role", "write", "--workspaces", "acme")
	s.Await(prod, s.Push(prod, fleet.State{Instances: 3, Serial: 3, Lineage: "lineage"}.Bytes()).ID, stack.Published)
	for _, state := range [][]byte{
		[]byte(`{"version":4,"serial":9,"lineage":"l","resources":[{"mode":"other","type":"a_b","name":"c"}]}`),
		[]byte(`{"version":4,"serial":1,"lineage":"l","resources":[{"mode":"managed","type":"a_b","name":"c","instances":[{"attributes":{"d":1}}]}]}`),
	} {
		s.Await("acme/Old", s.Push("acme/Old", state).ID, stack.Rendered)
	}
	stack.Must(t, os.WriteFile(filepath.Join(s.Dir, expectedFile), []byte(readEverything(s)), 0o600))
	s.Ingest.Stop()
	file, err := os.OpenFile(fmt.Sprintf("testdata/format-%d.zip", record.Format), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	stack.Must(t, err)
	archive := zip.NewWriter(file)
	stack.Must(t, errors.Join(archive.AddFS(os.DirFS(s.Dir)), archive.Close(), file.Close()))
}

func TestADataFolderOfEveryFormatCanBeReadAndRecovered(t *testing.T) {
	t.Parallel()
	if *addSample {
		writeSample(t)
	}
	for format := 1; format <= record.Format; format++ {
		sample, err := zip.OpenReader(fmt.Sprintf("testdata/format-%d.zip", format))
		stack.Must(t, err)
		defer sample.Close()
		want, err := fs.ReadFile(sample, expectedFile)
		stack.Must(t, err)
		s := stack.New(t, stack.Options{})
		stack.Must(t, os.CopyFS(s.Dir, sample))
		s.Ingest = s.Start("statemill", "serve")
		equal(t, "as it was stored", readEverything(s), string(want))
		s.Try("verify").Expect(t, 0, "no damage")

		loseNATS(t, s)
		s.CLI("recover")
		s.Ingest.Restart()
		equal(t, "from its blobs alone", readEverything(s), string(want))
	}
}
