package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/terraform/schemafetch"
	"github.com/statemill/statemill/pkg/schemacache"
)

// readInput reads the file that an argument names, or standard input for "-".
func readInput(console *command.Console, path string) ([]byte, error) {
	if path == "-" {
		return io.ReadAll(console.In)
	}
	return readFile(path)
}

// versionFlags are the flags that name provider versions.
type versionFlags struct {
	LockFile string   `placeholder:"FILE" help:"A .terraform.lock.hcl that names the provider versions."`
	Pin      []string `placeholder:"ADDR=VERSION" help:"A provider's version, such as hashicorp/aws=6.46.0. It overrides the lock file."`
}

func (f versionFlags) pins() (schemacache.Pins, error) {
	given, err := api.ParsePairs(f.Pin, "ADDR=VERSION, such as hashicorp/aws=6.46.0")
	if err == nil {
		given, err = schemacache.Pins(given).Normalize()
	}
	if err != nil {
		return nil, command.Usagef("--pin: %v", err)
	}
	if f.LockFile == "" {
		return given, nil
	}
	lock, err := schemafetch.ReadLock(f.LockFile)
	if err != nil {
		return nil, err
	}
	maps.Copy(lock.Pins, given)
	return lock.Pins, nil
}

// confirm asks the user a question. A signal counts as no.
func confirm(ctx context.Context, console *command.Console, question string) bool {
	fmt.Fprint(console.Err, question, " [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(console.In).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}
