//go:build e2e

package chaos_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

// onNodes starts a cluster, and an ingest replica on each of its first n nodes.
func onNodes(t *testing.T, n int) (*stack.Stack, *cluster, []*stack.Process) {
	c := startCluster(t)
	s := stack.New(t, stack.Options{Env: []string{"STATEMILL_NATS_REPLICAS=3", "STATEMILL_PUBLISH=acme"}})
	var ingests []*stack.Process
	for _, node := range c.nodes[:n] {
		s.Env = append(s.Env, "STATEMILL_NATS_URL="+node.url)
		ingests = append(ingests, s.Start("ingest"))
	}
	s.Ingest = ingests[0]
	return s, c, ingests
}

// Each apply adds a resource of its own and, being targeted, leaves the others as it read them.
func TestRacingAppliesLoseNoUpdate(t *testing.T) {
	t.Parallel()
	const workspace, racers, rounds = "acme/prod", 4, 2
	s, _, ingests := onNodes(t, 2)
	s.Platform.CreateWorkspace(workspace)
	s.Start("render")
	s.Start("publish")

	var config bytes.Buffer
	var want []string
	for i := range racers * rounds {
		want = append(want, fmt.Sprint("r", i))
		fmt.Fprintf(&config, "resource \"terraform_data\" %q {}\n", want[i])
	}
	var race sync.WaitGroup
	gun := make(chan struct{})
	for i := range racers {
		project := tftest.New(t, "terraform")
		project.Write("main.tf", config.String())
		stack.UseBackend(project, ingests[i%2].Address, workspace)
		project.Run("init")
		race.Go(func() {
			<-gun
			for _, name := range want[i*rounds:][:rounds] {
				if _, err := project.Try("apply", "-auto-approve", "-lock-timeout=5m", "-target=terraform_data."+name); err != nil {
					t.Error(err)
				}
			}
		})
	}
	close(gun)
	race.Wait()

	s.Await(workspace, api.Latest, stack.Published)
	var got []string
	for _, v := range s.Platform.Versions(workspace) {
		var state struct{ Resources []struct{ Name string } }
		stack.Must(t, json.Unmarshal(v.Raw, &state))
		if len(state.Resources) < len(got) {
			t.Errorf("serial %d has %v, after %v", v.Serial, state.Resources, got)
		}
		got = nil
		for _, resource := range state.Resources {
			got = append(got, resource.Name)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("the last version has %v, want %v", got, want)
	}
}

func TestAStageLeavesANodeThatHasNoCluster(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*testing.T, *node){
		"cut off": func(t *testing.T, n *node) {
			for _, l := range n.links {
				l.cut()
				t.Cleanup(l.restore)
			}
		},
		"frozen": func(_ *testing.T, n *node) { n.Signal(syscall.SIGSTOP) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, c, _ := onNodes(t, 1)
			lose(t, c.nodes[0])
			client := &client{http: http.DefaultClient, replicas: []string{s.URL()}}
			ledgertest.Eventually(t, "ingest takes a write", func() bool {
				a := client.try(t.Context(), http.MethodPost, "/v1/workspaces/acme/prod/state", state("acme/prod", 1, "mark"))
				return a.status == http.StatusOK
			})
		})
	}
}
