//go:build e2e

package compat_test

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
)

// help is what one command's --help says.
type help struct {
	subcommands []string
	// required and optional count the positional arguments.
	required, optional int
	// flags has a key for each spelling, such as "-h", "--wait" or "--listen=". The "=" marks a flag
	// that takes a value. The values are the flag's environment variables.
	flags map[string][]string
}

var (
	subcommandLine   = regexp.MustCompile(`(?m)^  (?:[a-z-]+ )*([a-z][a-z-]*)  +\S`)
	requiredArgument = regexp.MustCompile(`(?m)^  <`)
	optionalArgument = regexp.MustCompile(`(?m)^  \[<`)
	// flagEntry matches a flag's first line, and the more deeply indented lines that continue it.
	flagEntry    = regexp.MustCompile(`(?m)^  (?:(-\w), |    )?(--[a-z0-9-]+=?).*(?:\n {8,}.*)*`)
	flagVariable = regexp.MustCompile(`\$([A-Z][A-Z0-9_]+)`)
)

func parseHelp(text string) help {
	h := help{
		required: len(requiredArgument.FindAllString(text, -1)),
		optional: len(optionalArgument.FindAllString(text, -1)),
		flags:    map[string][]string{},
	}
	for _, line := range subcommandLine.FindAllStringSubmatch(text, -1) {
		h.subcommands = append(h.subcommands, line[1])
	}
	for _, entry := range flagEntry.FindAllStringSubmatch(text, -1) {
		var variables []string
		for _, variable := range flagVariable.FindAllStringSubmatch(entry[0], -1) {
			variables = append(variables, variable[1])
		}
		h.flags[entry[2]] = variables
		if short := entry[1]; short != "" {
			h.flags[short] = nil
		}
	}
	return h
}

// run runs a command line, such as "statemill tokens list", with nothing in its environment but env.
func run(t *testing.T, line string, env ...string) stack.Result {
	t.Helper()
	words := strings.Fields(line)
	cmd := exec.CommandContext(t.Context(), stack.Binary(t, words[0]), words[1:]...)
	cmd.Dir, cmd.Env = t.TempDir(), append([]string{}, env...)
	return stack.Capture(t, cmd)
}

// commands returns the help of each program and of every command beneath it, by command line.
func commands(t *testing.T) map[string]help {
	t.Helper()
	found := map[string]help{}
	var visit func(command string)
	visit = func(command string) {
		result := run(t, command+" --help")
		h := parseHelp(result.Out)
		if result.Code != 0 || len(h.flags) == 0 {
			t.Fatalf("%s --help shows no flags: %+v", command, result)
		}
		found[command] = h
		for _, subcommand := range h.subcommands {
			visit(command + " " + subcommand)
		}
	}
	for _, program := range []string{"statemill", "ingest", "render", "publish", "index"} {
		visit(program)
	}
	return found
}

func TestEveryReleasedCommandFlagAndVariableStillExists(t *testing.T) {
	t.Parallel()
	var lines []string
	for command, h := range commands(t) {
		for count := h.required; count <= h.required+h.optional; count++ {
			lines = append(lines, fmt.Sprintf("%s: %d arguments", command, count))
		}
		for flag, variables := range h.flags {
			lines = append(lines, command+": "+flag)
			for _, variable := range variables {
				lines = append(lines, command+": "+flag+" $"+variable)
			}
		}
	}
	checkReleased(t, "testdata/commands.txt", lines)
}

// The help does not show the _FILE form of a variable, so this test names a missing file and expects a complaint.
func TestEverySecretCanComeFromAFile(t *testing.T) {
	t.Parallel()
	secretVariable := regexp.MustCompile(`_(TOKEN|PASSWORD|SECRET)$`)
	// A command that ignores the variable goes on to run. These settings make it fail at once, on loopback.
	s := stack.New(t, stack.Options{})
	env := []string{"HOME=" + t.TempDir(), "STATEMILL_LEASE=0s", "STATEMILL_SERVER=" + s.Platform.URL, "TFE_ADDRESS=" + s.Platform.URL, "STATEMILL_MIRROR=" + s.Platform.URL}
	checked := 0
	check := func(command, variable string) {
		checked++
		if got := run(t, command, append(env, variable+"_FILE=missing")...); !strings.Contains(got.Err, variable+"_FILE") {
			t.Errorf("`%s` does not read %s_FILE: %s", command, variable, got.Err)
		}
	}
	for command, h := range commands(t) {
		for _, variables := range h.flags {
			for _, variable := range variables {
				if len(h.subcommands) == 0 && secretVariable.MatchString(variable) {
					check(command, variable)
				}
			}
		}
	}
	if checked == 0 {
		t.Error("the help names no secret variable")
	}
	// A client falls back on the admin token, for which it has no flag.
	check("statemill status", "STATEMILL_ADMIN_TOKEN")
}
