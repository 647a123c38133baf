// Command demo runs the example in ./project through a real statemill, to a stand-in for the
// platform on loopback. `make demo` runs it.
package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

const (
	workspace = "acme/demo"
	pin       = "hashicorp/random=3.9.0"
)

func main() {
	binary := flag.String("statemill", "bin/statemill", "the program to run")
	project := flag.String("project", "examples/demo/project", "the example's folder")
	stay := flag.Bool("stay", false, "add a made-up history, and keep the server running until interrupted")
	flag.Parse()
	log.SetFlags(0)
	if err := run(*binary, *project, *stay); err != nil {
		log.Fatal(err)
	}
}

func run(binary, project string, stay bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	data, err := os.MkdirTemp("", "statemill-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(data)
	if binary, err = filepath.Abs(binary); err != nil {
		return err
	}

	platform := platformtest.Start(platformtest.Options{RateLimit: 30})
	defer platform.Close()
	platform.CreateWorkspace(workspace)
	fmt.Printf("A STAND-IN for HCP Terraform is running at %s. Nothing leaves this machine.\n", platform.URL)

	// The commands inherit no variables, so that the caller's own server and tokens are never used.
	token := rand.Text()
	env := []string{
		"STATEMILL_DATA_DIR=" + data, "STATEMILL_LISTEN=127.0.0.1:0", "STATEMILL_LOG_LEVEL=error", "STATEMILL_ADMIN_TOKEN=" + token,
		"TFE_ADDRESS=" + platform.URL, "TFE_TOKEN=" + platformtest.Token,
	}
	command := func(args ...string) *exec.Cmd {
		fmt.Printf("\n$ statemill %s\n", strings.Join(args, " "))
		cmd := exec.CommandContext(ctx, binary, args...)
		cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = project, env, os.Stdout, os.Stderr
		return cmd
	}
	server := command("serve", "--no-schema-fetch", "--publish", workspace)
	if err := server.Start(); err != nil {
		return err
	}
	defer func() {
		stop()
		_ = server.Wait() // It was killed.
	}()
	url, err := awaitURL(ctx, data)
	if err != nil {
		return err
	}

	for _, args := range [][]string{
		{"schemas", "import", "schemas.json", "--pin", pin},
		{"push", workspace, "first.tfstate", "--pin", pin, "--wait"},
		{"push", workspace, "second.tfstate", "--pin", pin, "--wait"},
		{"versions", workspace},
	} {
		if err := command(args...).Run(); err != nil {
			return err
		}
	}
	if err := describe(platform); err != nil {
		return err
	}
	if !stay {
		return nil
	}
	versions, err := addCompany(ctx, url, token)
	if err != nil {
		return err
	}
	fmt.Printf("\nAdded %d MADE-UP versions in %d workspaces.\n", versions, len(company))
	fmt.Printf("Open %s with any user name and the password %s. Press Ctrl-C to stop.\n", url, token)
	<-ctx.Done()
	return nil
}

// awaitURL waits for the file in which serve says where it listens.
func awaitURL(ctx context.Context, data string) (string, error) {
	for start := time.Now(); time.Since(start) < time.Minute && ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if url, _ := os.ReadFile(filepath.Join(data, "server-url")); len(url) > 0 {
			return strings.TrimSpace(string(url)), nil
		}
	}
	return "", errors.New("the server did not start")
}

// describe shows what arrived at the platform.
func describe(platform *platformtest.Server) error {
	fmt.Println("\nThe stand-in platform now has:")
	var document struct {
		Values struct {
			Outputs struct{ Nodes json.RawMessage }
		}
	}
	for _, v := range platform.Versions(workspace) {
		if err := json.Unmarshal(v.JSON, &document); err != nil {
			return err
		}
		fmt.Printf("  %s  serial %d, %s, %d bytes of raw state, %d bytes of JSON state\n    .values.outputs.nodes = %s\n",
			v.ID, v.Serial, v.Status, len(v.Raw), len(v.JSON), document.Values.Outputs.Nodes)
	}
	return nil
}
