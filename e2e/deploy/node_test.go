//go:build e2e

package deploy_test

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/store/record"
)

// secrets stands for the Secrets that an operator creates, by name and key.
type secrets map[string]map[string]string

// node runs pods with runc, as a kubelet would. They share the test's network, so their addresses are replaced with ones on loopback.
type node struct {
	t       *testing.T
	runtime string
	image   image
	secrets secrets
	running map[string]*stack.Process
}

// fields is an object in a runtime's configuration.
type fields = map[string]any

// command returns the call of runc that runs a pod's container, with no capabilities.
func (n node) command(o object) *exec.Cmd {
	n.t.Helper()
	bundle, pod := n.t.TempDir(), o.pod().Spec
	c, user := pod.Containers[0], pod.SecurityContext
	if user.RunAsUser == 0 || !c.SecurityContext.ReadOnlyRootFilesystem {
		n.t.Errorf("%s runs as root, or can write to its image", o.Metadata.Name)
	}
	mounts := []fields{{"destination": "/proc", "type": "proc", "source": "proc"}, {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"}}
	for _, mount := range c.VolumeMounts {
		dir, access := filepath.Join(bundle, mount.Name), "rw"
		stack.Must(n.t, errors.Join(os.Mkdir(dir, 0), os.Chown(dir, 0, user.FSGroup), os.Chmod(dir, 0o770|os.ModeSetgid)))
		if at := slices.IndexFunc(pod.Volumes, func(v volume) bool { return v.Name == mount.Name }); at >= 0 {
			n.project(dir, pod.Volumes[at])
		}
		if mount.ReadOnly {
			access = "ro"
		}
		mounts = append(mounts, fields{"destination": mount.MountPath, "type": "bind", "source": dir, "options": []string{"rbind", access}})
	}
	if c.Name == "schema-fetch" {
		if !slices.Contains(c.Command, "/mirror") {
			n.t.Fatal("the fetcher has no folder as its mirror, and would leave loopback")
		}
		// The mirror's providers need a C library, so the host's stands in for an image built with BASE.
		for destination, source := range map[string]string{"/mirror": tftest.Mirror(), "/lib": "/lib", "/lib64": "/lib64"} {
			mounts = append(mounts, fields{"destination": destination, "type": "bind", "source": source, "options": []string{"rbind", "ro"}})
		}
	}
	config, err := json.Marshal(fields{
		"ociVersion": "1.0.2",
		"root":       fields{"path": n.image.root, "readonly": c.SecurityContext.ReadOnlyRootFilesystem},
		"mounts":     mounts,
		"process": fields{
			"args": o.command(), "env": n.environment(c), "cwd": "/", "capabilities": fields{},
			"user":            fields{"uid": user.RunAsUser, "gid": user.RunAsGroup, "additionalGids": []int{user.FSGroup}},
			"noNewPrivileges": !c.SecurityContext.AllowPrivilegeEscalation,
		},
		"linux": fields{"namespaces": []fields{{"type": "pid"}, {"type": "ipc"}, {"type": "uts"}, {"type": "mount"}}},
	})
	stack.Must(n.t, errors.Join(err, os.WriteFile(filepath.Join(bundle, "config.json"), config, 0o600)))
	runc := func(args ...string) *exec.Cmd {
		return exec.Command("runc", append([]string{"--root", n.runtime}, args...)...)
	}
	id := record.NewID("statemill-test-")
	n.t.Cleanup(func() { _ = runc("delete", "--force", id).Run() }) // One that has ended is gone already.
	return runc("run", "--bundle", bundle, id)
}

// project writes a volume's secrets. They take the folder's group.
func (n node) project(dir string, v volume) {
	n.t.Helper()
	for _, source := range v.Projected.Sources {
		item := source.Secret.Items[0]
		value, path := n.secrets[source.Secret.Name][item.Key], filepath.Join(dir, item.Path)
		if value == "" {
			n.t.Fatalf("a pod wants the key %s of the Secret %s", item.Key, source.Secret.Name)
		}
		stack.Must(n.t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path, []byte(value), v.Projected.DefaultMode)))
	}
}

func (n node) environment(c container) (env []string) {
	var replacements []string
	for name, stage := range n.running {
		replacements = append(replacements, "http://statemill-"+name+":8480", stage.Address)
	}
	local := strings.NewReplacer(append(replacements, ":8480", "127.0.0.1:0")...)
	for _, variable := range n.image.env {
		env = append(env, local.Replace(variable))
	}
	for _, from := range c.EnvFrom {
		for name, value := range n.secrets[from.SecretRef.Name] {
			env = append(env, name+"="+value)
		}
	}
	for _, v := range c.Env {
		env = append(env, v.Name+"="+local.Replace(v.Value))
	}
	return append(env, "CHECKPOINT_DISABLE=1", "AWS_EC2_METADATA_DISABLED=true", "GCE_METADATA_HOST=127.0.0.1:1")
}
