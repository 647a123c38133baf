//go:build e2e

package deploy_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

// natsValues is the part of deploy/nats-values.yaml that guards the route port and the files.
type natsValues struct {
	Config struct {
		Cluster, JetStream struct{ Merge map[string]any }
	}
	Container struct{ Env map[string]any }
	Extra     []map[string]any `yaml:"extraResources"`
}

func readNATSValues(t *testing.T) (values natsValues) {
	text, err := os.ReadFile("../../deploy/nats-values.yaml")
	stack.Must(t, err)
	stack.Must(t, yaml.Unmarshal(text, &values))
	return values
}

// The NATS chart is not available offline, so this applies the values as its documentation describes.
func TestOnlyANodeWithThePasswordJoinsTheNATSCluster(t *testing.T) {
	t.Parallel()
	values, ports := readNATSValues(t), stack.FreePorts(t, 3)
	start := func(node int, password string) *stack.Process {
		cluster := values.Config.Cluster.Merge
		cluster["name"], cluster["listen"] = "nats", fmt.Sprint("127.0.0.1:", ports[node])
		text, err := json.MarshalIndent(map[string]any{"listen": "127.0.0.1:-1", "cluster": cluster}, "", " ")
		stack.Must(t, err)
		path := filepath.Join(t.TempDir(), "nats.conf")
		stack.Must(t, os.WriteFile(path, regexp.MustCompile(`"\\u003c\\u003c (\S+) \\u003e\\u003e"`).ReplaceAll(text, []byte("$1")), 0o600))
		env := []string{"NATS_CLUSTER_PASSWORD=" + password}
		for n, port := range ports {
			name := fmt.Sprint("NATS_ROUTE_", n)
			local := strings.NewReplacer("$(NATS_CLUSTER_PASSWORD)", password, fmt.Sprintf("nats-%d.nats-headless:6222", n), fmt.Sprint("127.0.0.1:", port))
			route := local.Replace(fmt.Sprint(values.Container.Env[name]))
			if !strings.Contains(route, "@127.0.0.1:") {
				t.Fatalf("%s is %s", name, route)
			}
			env = append(env, name+"="+route)
		}
		return stack.Start(t, stack.Binary(t, "nats-server"), regexp.MustCompile(`Server is (ready)`), env, "--config", path, "--debug")
	}
	first, _, stranger := start(0, "p1"), start(1, "p1"), start(2, "p2")
	const joined = "Registering remote route"
	ledgertest.Eventually(t, "two nodes have joined, and the third is refused", func() bool {
		return strings.Contains(first.Log(), joined) && strings.Contains(stranger.Log(), "Authorization Violation")
	})
	// The second node may have been the first to refuse it.
	ledgertest.Eventually(t, "the first node has refused it too", func() bool { return strings.Contains(first.Log(), "authentication error") })
}

func TestTheCommentedLinesEncryptTheFilesOfNATS(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("../../deploy/nats-values.yaml")
	stack.Must(t, err)
	var values natsValues
	stack.Must(t, yaml.Unmarshal(regexp.MustCompile(`# (key: <<|NATS_JETSTREAM_KEY:|  +\w+:)`).ReplaceAll(text, []byte("$1")), &values))
	variable := strings.Trim(fmt.Sprint(values.Config.JetStream.Merge["key"]), "<$> ")
	if values.Container.Env[variable] == nil {
		t.Fatalf("the container has no variable %s", variable)
	}
	path := filepath.Join(t.TempDir(), "nats.conf")
	stack.Must(t, os.WriteFile(path, fmt.Appendf(nil, "listen: 127.0.0.1:-1\njetstream { store_dir: %q, key: $%s }", t.TempDir(), variable), 0o600))
	stack.Start(t, stack.Binary(t, "nats-server"), regexp.MustCompile(`(?s)(Encryption:).*Server is ready`), []string{variable + "=k0123abcd"}, "--config", path)
}
