//go:build e2e

package deploy_test

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

// kubectl runs against a real kube-apiserver, with its standard input given.
type kubectl func(input []byte, args ...string) stack.Result

// startAPIServer also returns the flags with which Helm reaches it.
func startAPIServer(t *testing.T) (_ kubectl, helmFlags []string) {
	t.Helper()
	dir, ports := t.TempDir(), stack.FreePorts(t, 3)
	store, peer := fmt.Sprint("http://127.0.0.1:", ports[0]), fmt.Sprint("http://127.0.0.1:", ports[1])
	stack.Start(t, tftest.Program(t, "etcd"), regexp.MustCompile(`serving.*client.*(127\.0\.0\.1:\d+)`), []string{}, "--data-dir="+filepath.Join(dir, "etcd"),
		"--listen-client-urls="+store, "--advertise-client-urls="+store,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)

	key, err := rsa.GenerateKey(rand.Reader, 2048)
	stack.Must(t, err)
	keyFile, tokens := filepath.Join(dir, "accounts.key"), filepath.Join(dir, "tokens.csv")
	stack.Must(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), 0o600))
	stack.Must(t, os.WriteFile(tokens, []byte("test-token,test,1,system:masters\n"), 0o600))
	server := stack.Start(t, tftest.Program(t, "kube-apiserver"), regexp.MustCompile(`Serving securely on (\S+)`), []string{},
		"--etcd-servers="+store, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", fmt.Sprint("--secure-port=", ports[2]),
		"--endpoint-reconciler-type=none", "--cert-dir="+dir, "--token-auth-file="+tokens, "--service-cluster-ip-range=10.0.0.0/24",
		"--service-account-issuer=https://127.0.0.1", "--service-account-key-file="+keyFile, "--service-account-signing-key-file="+keyFile)

	run := func(input []byte, args ...string) stack.Result {
		cmd := tool(t, "kubectl", append([]string{
			"--server=https://" + server.Address, "--certificate-authority=" + filepath.Join(dir, "apiserver.crt"), "--token=test-token", "-n", namespace,
		}, args...)...)
		cmd.Stdin = bytes.NewReader(input)
		return stack.Capture(t, cmd)
	}
	ledgertest.Eventually(t, "the API server is ready", func() bool { return run(nil, "get", "--raw", "/readyz").Code == 0 })
	return run, []string{"--kube-apiserver=https://" + server.Address, "--kube-ca-file=" + filepath.Join(dir, "apiserver.crt"), "--kube-token=test-token"}
}

const restricted = `
apiVersion: v1
kind: Namespace
metadata:
  name: statemill
  labels: {pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/warn: restricted}
`

// The operators' own definitions are not available offline, so the server takes any spec for their kinds.
const customKind = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.%[2]s}
spec:
  group: %[2]s
  scope: Namespaced
  names: {plural: %[1]s, kind: %[3]s}
  versions:
    - {name: %[4]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

func TestARealAPIServerTakesTheChartWithNoWarning(t *testing.T) {
	t.Parallel()
	run, helmFlags := startAPIServer(t)
	setUp := []string{restricted}
	for _, k := range [][3]string{{"keda.sh", "ScaledObject", "v1alpha1"}, {"monitoring.coreos.com", "PodMonitor", "v1"}, {"monitoring.coreos.com", "PrometheusRule", "v1"}} {
		setUp = append(setUp, fmt.Sprintf(customKind, strings.ToLower(k[1])+"s", k[0], k[1], k[2]))
	}
	for _, result := range []stack.Result{
		run([]byte(strings.Join(setUp, "---")), "apply", "-f", "-"),
		run(nil, "wait", "--for=condition=Established", "crd", "--all"),
	} {
		if result.Code != 0 {
			t.Fatal(result.Err)
		}
	}
	dryRun := func(text string) stack.Result {
		return run([]byte(text), "apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-")
	}
	for values, kinds := range map[string][]string{
		"least": {"deployment.apps/statemill-schema-fetch", "secret/", "horizontalpodautoscaler", "networkpolicy", "poddisruptionbudget", "service/"},
		"most":  {"scaledobject", "cronjob.batch/statemill-retention", "job.batch/statemill-backfill", "ingress", "podmonitor", "prometheusrule", "configmap"},
	} {
		got := dryRun(helm(t, "-f", "testdata/"+values+".yaml").Out)
		if got.Code != 0 || got.Err != "" {
			t.Errorf("%s: %s", values, got.Err)
		}
		for _, kind := range kinds {
			if !strings.Contains(got.Out, kind) {
				t.Errorf("%s has no %s:\n%s", values, kind, got.Out)
			}
		}
	}
	policy, err := yaml.Marshal(readNATSValues(t).Extra[0])
	stack.Must(t, err)
	dryRun(string(policy)).Expect(t, 0, "networkpolicy.networking.k8s.io/nats")
	if got := dryRun(strings.ReplaceAll(helm(t).Out, "runAsNonRoot: true", "runAsNonRoot: false")); !strings.Contains(got.Err, "PodSecurity") {
		t.Errorf("the server does not warn of a pod that may be root: %+v", got)
	}

	// No controller runs, so an installation starts no pod.
	install := func() string {
		args := []string{"upgrade", "--install", "statemill", filepath.Join(tftest.Root(), "deploy", "chart"), "-n", namespace, "-f", "testdata/least.yaml"}
		stack.Capture(t, tool(t, "helm", append(args, helmFlags...)...)).Expect(t, 0, "deployed")
		return run(nil, "get", "secret/statemill-schema-fetch", "deployment/statemill-schema-fetch", "deployment/statemill-ingest",
			"-o", "jsonpath={.items[*].data.token} {.items[*].spec.template.metadata.annotations}").Out
	}
	if first, second := install(), install(); first != second || strings.Count(first, "checksum/fetcher-token") != 2 {
		t.Errorf("an upgrade changed the fetcher's token, or restarts its pods:\n%s\n%s", first, second)
	}
}
