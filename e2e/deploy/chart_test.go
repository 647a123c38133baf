//go:build e2e

// Package deploy_test checks the chart and the image as far as that can be done without running a pod.
package deploy_test

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
)

const namespace = "statemill"

// object is the parts of a manifest that the tests read.
type object struct {
	Kind     string
	Metadata struct{ Name string }
	Data     struct{ Token string }
	Spec     struct {
		Template    podTemplate
		Egress      []egressRule
		JobTemplate struct {
			Spec struct{ Template podTemplate }
		} `yaml:"jobTemplate"`
	}

	text []byte
}

type egressRule struct {
	To []struct {
		IPBlock struct {
			CIDR   string
			Except []string
		} `yaml:"ipBlock"`
	}
	Ports []struct{ Port int }
}

type podTemplate struct {
	Metadata struct{ Annotations map[string]string }
	Spec     struct {
		SecurityContext struct {
			RunAsUser  int `yaml:"runAsUser"`
			RunAsGroup int `yaml:"runAsGroup"`
			FSGroup    int `yaml:"fsGroup"`
		} `yaml:"securityContext"`
		Containers []container
		Volumes    []volume
	}
}

type container struct {
	Name    string
	Command []string
	Env     []struct{ Name, Value string }
	EnvFrom []struct {
		SecretRef struct{ Name string } `yaml:"secretRef"`
	} `yaml:"envFrom"`
	SecurityContext struct {
		AllowPrivilegeEscalation bool `yaml:"allowPrivilegeEscalation"`
		ReadOnlyRootFilesystem   bool `yaml:"readOnlyRootFilesystem"`
	} `yaml:"securityContext"`
	VolumeMounts []struct {
		Name      string
		MountPath string `yaml:"mountPath"`
		ReadOnly  bool   `yaml:"readOnly"`
	} `yaml:"volumeMounts"`
	LivenessProbe  probe `yaml:"livenessProbe"`
	ReadinessProbe probe `yaml:"readinessProbe"`
}

type probe struct {
	HTTPGet struct{ Path string } `yaml:"httpGet"`
}

type volume struct {
	Name      string
	Projected struct {
		DefaultMode os.FileMode `yaml:"defaultMode"`
		Sources     []struct {
			Secret struct {
				Name  string
				Items []struct{ Key, Path string }
			}
		}
	}
}

func (o object) pod() podTemplate {
	if o.Kind == "CronJob" {
		return o.Spec.JobTemplate.Spec.Template
	}
	return o.Spec.Template
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// command returns a pod's command as its program gets it: Kubernetes replaces $$ with $, and $(NAME) with a variable that is set.
func (o object) command() (command []string) {
	container := o.pod().Spec.Containers[0]
	values := map[string]string{"$$": "$"}
	for _, v := range container.Env {
		values["$("+v.Name+")"] = v.Value
	}
	for _, arg := range container.Command {
		command = append(command, reference.ReplaceAllStringFunc(arg, func(text string) string { return cmp.Or(values[text], text) }))
	}
	return command
}

func tool(t *testing.T, program string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), tftest.Program(t, program), args...)
	cmd.Env = []string{"HOME=" + t.TempDir()}
	return cmd
}

func helm(t *testing.T, args ...string) stack.Result {
	t.Helper()
	chart := filepath.Join(tftest.Root(), "deploy", "chart")
	return stack.Capture(t, tool(t, "helm", append([]string{"template", "statemill", chart, "-n", namespace, "-f", "testdata/least.yaml"}, args...)...))
}

func manifests(t *testing.T, args ...string) (objects []object) {
	t.Helper()
	rendered := helm(t, args...)
	if rendered.Code != 0 {
		t.Fatal(rendered.Err)
	}
	for text := range strings.SplitSeq(rendered.Out, "\n---\n") {
		o := object{text: []byte(text)}
		stack.Must(t, yaml.Unmarshal(o.text, &o))
		objects = append(objects, o)
	}
	return objects
}

func find(t *testing.T, objects []object, kind, name string) object {
	t.Helper()
	i := slices.IndexFunc(objects, func(o object) bool { return o.Kind == kind && o.Metadata.Name == name })
	if i < 0 {
		t.Fatalf("the chart has no %s named %s", kind, name)
	}
	return objects[i]
}

func TestOnlyPublishHasTheTokenThatWrites(t *testing.T) {
	t.Parallel()
	var holders []string
	for _, o := range manifests(t, "-f", "testdata/most.yaml") {
		if bytes.Contains(o.text, []byte("platform-write")) {
			holders = append(holders, o.Kind+"/"+o.Metadata.Name)
		}
	}
	if !slices.Equal(holders, []string{"Deployment/statemill-publish"}) {
		t.Errorf("it is given to %v", holders)
	}
}

func TestOnlyThePodsThatParseStateHaveItsPassphrases(t *testing.T) {
	t.Parallel()
	var holders []string
	for _, o := range manifests(t, "-f", "testdata/most.yaml", "--set", "encryption.statePassphraseSecret=tofu-passphrases") {
		if bytes.Contains(o.text, []byte("tofu-passphrases")) && bytes.Contains(o.text, []byte("STATEMILL_STATE_PASSPHRASE_FILE")) {
			holders = append(holders, o.Metadata.Name)
		}
	}
	if slices.Sort(holders); !slices.Equal(holders, []string{"statemill-index", "statemill-ingest", "statemill-render"}) {
		t.Errorf("they are given to %v", holders)
	}
}

func TestValuesThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	for values, message := range map[string]string{
		"blobs.url=/data":                                        "pods share no folder",
		"publish.workspaces={acme}":                              "needs platform.writeTokenSecret",
		"ingest.watch={acme}":                                    "need platform.readTokenSecret",
		"ingest.watchBuckets={/data}":                            "must be an s3://",
		"encryption.statePassphraseSecret=a":                     "needs encryption.keySecret",
		"ingest.watchOrg=acme":                                   "need ingest.watchBuckets",
		"ingest.watchMap={a=b}":                                  "need ingest.watchBuckets",
		"signIn.issuer=https://id.example":                       "signIn needs",
		"schemaFetch.fetcherTokenSecret=statemill-admin":         "a Secret of its own",
		"ingress.host=state.example":                             "needs ingress.tlsSecret",
		"platform.writeTokenSecret=a,platform.readTokenSecret=a": "only publish may hold",
	} {
		if got := helm(t, "--set", values); got.Code == 0 || !strings.Contains(got.Err, message) {
			t.Errorf("%s: got exit %d and %q, want %q", values, got.Code, got.Err, message)
		}
	}
}
