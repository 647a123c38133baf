//go:build e2e

package deploy_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
)

// image is the Dockerfile's result.
type image struct {
	root string
	env  []string
}

// buildImage builds the final stage. The build stage needs a base image, which would have to be pulled, so its
// command runs here, and a folder with what that makes takes its place.
func buildImage(t *testing.T) image {
	t.Helper()
	made, storage := t.TempDir(), t.TempDir()
	stack.Must(t, os.MkdirAll(filepath.Join(made, "etc/ssl/certs"), 0o755))
	stack.Must(t, os.WriteFile(filepath.Join(made, "etc/ssl/certs/ca-certificates.crt"), nil, 0o644))
	dockerfile, err := os.ReadFile(filepath.Join(tftest.Root(), "deploy", "Dockerfile"))
	stack.Must(t, err)
	script := regexp.MustCompile(`(?s)RUN (CGO_ENABLED.*?)\n\n`).FindSubmatch(dockerfile)[1]
	build := exec.CommandContext(t.Context(), "sh", "-c", strings.ReplaceAll(string(script), " /out/", ` "$0"/out/`), made)
	build.Dir = tftest.Root()
	if result := stack.Capture(t, build); result.Code != 0 {
		t.Fatal(result.Err)
	}
	buildah := func(args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "buildah", append([]string{"--storage-driver=vfs", "--root=" + storage + "/root", "--runroot=" + storage + "/run"}, args...)...)
		cmd.Dir, cmd.Env = made, append(os.Environ(), "BUILDAH_ISOLATION=chroot")
		result := stack.Capture(t, cmd)
		if result.Code != 0 {
			t.Fatalf("buildah %s: %s", args[0], result.Err)
		}
		return strings.TrimSpace(result.Out)
	}
	standIn := regexp.MustCompile(`(?s)FROM [^\n]* AS build\n.*?\nFROM `).ReplaceAll(dockerfile, []byte("FROM scratch AS build\nCOPY . /\nFROM "))
	stack.Must(t, os.WriteFile(filepath.Join(made, "Dockerfile"), standIn, 0o600))
	buildah("bud", "--pull-never", "--tag=statemill", ".")

	if user := buildah("inspect", "--type=image", "--format={{.OCIv1.Config.User}}", "statemill"); user != "65532:65532" {
		t.Errorf("the image's user is %q", user)
	}
	root := buildah("mount", buildah("from", "--pull-never", "statemill"))
	for _, stage := range []string{"ingest", "render", "publish", "index"} {
		if target, err := os.Readlink(filepath.Join(root, "usr/local/bin", stage)); target != "statemill" {
			t.Errorf("the image's %s is not a link to statemill: %v", stage, err)
		}
	}
	return image{
		root: root,
		env:  strings.Fields(buildah("inspect", "--type=image", "--format={{range .OCIv1.Config.Env}}{{.}} {{end}}", "statemill")),
	}
}
