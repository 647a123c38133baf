//go:build e2e

package compat_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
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
func (b build) run(t *testing.T, line string, env ...string) stack.Result {
	t.Helper()
	words := strings.Fields(line)
	cmd := exec.CommandContext(t.Context(), b.program(words[0]), words[1:]...)
	cmd.Dir, cmd.Env = t.TempDir(), append([]string{}, env...)
	return stack.Capture(t, cmd)
}

// commands returns the help of each program and of every command beneath it, by command line.
func (b build) commands(t *testing.T, programs ...string) map[string]help {
	t.Helper()
	found := map[string]help{}
	var visit func(command string)
	visit = func(command string) {
		result := b.run(t, command+" --help")
		h := parseHelp(result.Out)
		if result.Code != 0 || len(h.flags) == 0 {
			t.Fatalf("%s --help in %s shows no flags: %+v", command, b.bin, result)
		}
		found[command] = h
		for _, subcommand := range h.subcommands {
			visit(command + " " + subcommand)
		}
	}
	for _, program := range programs {
		visit(program)
	}
	return found
}

// programs lists the names in cmd.
func (b build) programs(t *testing.T) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(filepath.Join(b.source, "cmd"))
	stack.Must(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestEveryCommandFlagAndVariableInTheHelpStillExists(t *testing.T) {
	t.Parallel()
	forEachRelease(t, func(t *testing.T, released, current build) {
		commands := current.commands(t, current.programs(t)...)
		for command, old := range released.commands(t, released.programs(t)...) {
			kept, exists := commands[command]
			if !exists {
				t.Errorf("the command `%s` is gone", command)
				continue
			}
			if kept.required > old.required || kept.required+kept.optional < old.required+old.optional {
				t.Errorf("`%s` takes %d required and %d optional arguments; the release takes %d and %d", command, kept.required, kept.optional, old.required, old.optional)
			}
			for flag, variables := range old.flags {
				if _, exists := kept.flags[flag]; !exists {
					t.Errorf("`%s` has lost %s", command, flag)
				}
				for _, variable := range variables {
					if !slices.Contains(kept.flags[flag], variable) {
						t.Errorf("`%s` no longer takes %s from %s", command, flag, variable)
					}
				}
			}
		}
	})
}

// The help does not show the _FILE form of a variable, so this test names a missing file and expects a complaint.
func TestEverySecretCanStillComeFromAFile(t *testing.T) {
	t.Parallel()
	secretVariable := regexp.MustCompile(`_(TOKEN|PASSWORD|SECRET)$`)
	forEachRelease(t, func(t *testing.T, released, current build) {
		// A command that ignores the variable goes on to run. These settings make it fail at once, on loopback.
		s := stack.New(t, stack.Options{})
		env := []string{"HOME=" + t.TempDir(), "STATEMILL_LEASE=0s", "STATEMILL_SERVER=" + s.Platform.URL, "TFE_ADDRESS=" + s.Platform.URL, "STATEMILL_MIRROR=" + s.Platform.URL}
		checked := 0
		check := func(command, variable string) {
			checked++
			if got := current.run(t, command, append(env, variable+"_FILE=missing")...); !strings.Contains(got.Err, variable+"_FILE") {
				t.Errorf("`%s` does not read %s_FILE: %s", command, variable, got.Err)
			}
		}
		for command, old := range released.commands(t, released.programs(t)...) {
			for _, variables := range old.flags {
				for _, variable := range variables {
					if len(old.subcommands) == 0 && secretVariable.MatchString(variable) {
						check(command, variable)
					}
				}
			}
		}
		if checked == 0 {
			t.Error("the release's help names no secret variable")
		}
		// A client falls back on the admin token, for which it has no flag.
		check("statemill status", "STATEMILL_ADMIN_TOKEN")
	})
}

// Variables such as XDG_DATA_HOME and TF_WORKSPACE belong to no flag, so only the source lists them.
// This test shows that the source still names each one. The tests of each feature show what it does.
func TestEveryVariableWithoutAFlagIsStillInTheSource(t *testing.T) {
	t.Parallel()
	lookup := regexp.MustCompile(`(?:Getenv\(|LookupEnv\(|Secret\(|CutPrefix\(variable, )("[A-Z][A-Z0-9_]+")`)
	forEachRelease(t, func(t *testing.T, released, current build) {
		lookups, source := lookup.FindAllStringSubmatch(released.productSource(t), -1), current.productSource(t)
		if len(lookups) == 0 {
			t.Error("the release's source reads no variable")
		}
		for _, match := range lookups {
			if !strings.Contains(source, match[1]) {
				t.Errorf("the release reads the variable %s, and the source no longer names it", match[1])
			}
		}
	})
}

// productSource returns the text of all Go files in the programs and their packages, without tests.
func (b build) productSource(t *testing.T) string {
	t.Helper()
	var all strings.Builder
	for _, dir := range []string{"cmd", "internal", "pkg"} {
		stack.Must(t, filepath.WalkDir(filepath.Join(b.source, dir), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			text, err := os.ReadFile(path)
			all.Write(text)
			return err
		}))
	}
	return all.String()
}
