//go:build e2e

package deploy_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
)

// startPrometheus runs Prometheus with the chart's alerts, and returns its host and port.
func startPrometheus(t *testing.T) string {
	t.Helper()
	dir, alerts := t.TempDir(), filepath.Join(tftest.Root(), "deploy", "chart", "files", "alerts.yaml")
	config := filepath.Join(dir, "prometheus.yml")
	stack.Must(t, os.WriteFile(config, fmt.Appendf(nil, "rule_files: [%q]\n", alerts), 0o600))
	listen := fmt.Sprint("127.0.0.1:", stack.FreePorts(t, 1)[0])
	stack.Start(t, tftest.Program(t, "prometheus"), regexp.MustCompile(`Server is (ready)`), []string{},
		"--config.file="+config, "--storage.tsdb.path="+dir, "--web.listen-address="+listen)
	return listen
}

func TestEachAlertFiresOnItsFaultAndOnlyThen(t *testing.T) {
	t.Parallel()
	stack.Capture(t, tool(t, "promtool", "test", "rules", "testdata/alerts.yaml")).Expect(t, 0, "SUCCESS")
	rules, err := os.ReadFile(filepath.Join(tftest.Root(), "deploy", "chart", "files", "alerts.yaml"))
	stack.Must(t, err)
	tests, err := os.ReadFile("testdata/alerts.yaml")
	stack.Must(t, err)
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllSubmatch(rules, -1) {
		if !regexp.MustCompile(`alertname: ` + string(alert[1]) + `\n *exp_alerts:\n`).Match(tests) {
			t.Errorf("no test makes %s fire", alert[1])
		}
	}
}
