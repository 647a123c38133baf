//go:build e2e

package deploy_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/ledger/ledgertest"
)

// startPrometheus runs Prometheus with the chart's alerts and the given lines of configuration, and returns its host and port.
func startPrometheus(t *testing.T, settings string) string {
	t.Helper()
	dir, alerts := t.TempDir(), filepath.Join(tftest.Root(), "deploy", "chart", "files", "alerts.yaml")
	config := filepath.Join(dir, "prometheus.yml")
	stack.Must(t, os.WriteFile(config, fmt.Appendf(nil, "rule_files: [%q]\n%s", alerts, settings), 0o600))
	listen := fmt.Sprint("127.0.0.1:", stack.FreePorts(t, 1)[0])
	stack.Start(t, tftest.Program(t, "prometheus"), regexp.MustCompile(`Server is (ready)`), []string{},
		"--config.file="+config, "--storage.tsdb.path="+dir, "--web.listen-address="+listen)
	return listen
}

func TestEachFaultOfASourceRaisesItsOwnAlert(t *testing.T) {
	t.Parallel()
	const hour = 3600
	now := time.Now().Unix()
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for name, source := range map[string]struct{ lastPoll, workspaces, errors int64 }{
			"healthy": {now, 5, 0},
			"late":    {now - 2*hour, 5, 0},
			"stale":   {now - 4*hour, 5, 0},
			"never":   {0, 0, 0},
			"empty":   {now, 0, 0},
			"failing": {now, 5, 2},
		} {
			for metric, value := range map[string]int64{
				"last_poll_timestamp_seconds": source.lastPoll, "poll_interval_seconds": hour, "workspaces": source.workspaces, "errors": source.errors,
			} {
				fmt.Fprintf(w, "statemill_source_%s{source=%q} %d\n", metric, name, value)
			}
		}
	}))
	t.Cleanup(target.Close)
	listen := startPrometheus(t, fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 250ms}
scrape_configs: [{job_name: ingest, static_configs: [{targets: [%q]}]}]
`, target.Listener.Addr()))

	want := []string{"StatemillSourceEmpty empty", "StatemillSourceErrors failing", "StatemillSourceNotPolled never", "StatemillSourceNotPolled stale"}
	var pending []string
	defer func() {
		if t.Failed() {
			t.Logf("the alerts are %q, want %q", pending, want)
		}
	}()
	ledgertest.Eventually(t, "exactly the faulty sources have alerts", func() bool {
		var reply struct {
			Data struct {
				Alerts []struct{ Labels map[string]string }
			}
		}
		_, body := get(t, "http://"+listen+"/api/v1/alerts")
		stack.Must(t, json.Unmarshal([]byte(body), &reply))
		pending = nil
		for _, alert := range reply.Data.Alerts {
			if source := alert.Labels["source"]; source != "" {
				pending = append(pending, alert.Labels["alertname"]+" "+source)
			}
		}
		slices.Sort(pending)
		return slices.Equal(pending, want)
	})
}
