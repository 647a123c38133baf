//go:build e2e

package install_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
)

func TestTheBackendsGuideWorksAsWritten(t *testing.T) {
	t.Parallel()
	guide, err := os.ReadFile(filepath.Join(tftest.Root(), "docs", "backend.md"))
	stack.Must(t, err)
	blocks := regexp.MustCompile("(?s)```hcl\n(.*?)```\n\n```sh\n(.*?)```").FindStringSubmatch(string(guide))
	if blocks == nil {
		t.Fatal("the guide has no backend block with commands after it")
	}
	project, program := tftest.New(t, "terraform"), stack.Binary(t, "statemill")
	env := append(project.Env, "PATH="+filepath.Dir(program)+":"+filepath.Join(tftest.Tools(), "bin"), "TF_CLI_ARGS_apply=-auto-approve")
	server := stack.Start(t, program, stack.Listening, env, "serve", "--listen", "127.0.0.1:0")
	project.Write("main.tf", string(demoFile(t, "main.tf")))
	project.Write("backend.tf", strings.ReplaceAll(blocks[1], "http://127.0.0.1:8480", server.Address))

	// A script can outrun the renderer, which a person at a terminal does not.
	script := strings.Replace(blocks[2], "statemill versions", "until [[ $(statemill status) == *exact* ]]; do :; done\nstatemill versions", 1)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", "-euc", script)
	shell.Dir, shell.Env = project.Dir, env
	stack.Capture(t, shell).Expect(t, 0, `"database_password":{"sensitive":true,"value":null`)
}
