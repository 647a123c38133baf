package cli

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

func newParser(t *testing.T) *kong.Kong {
	t.Helper()
	var root globals
	parser, err := kong.New(&root, append(root.grammar(nil), kong.Exit(func(int) {}), kong.Writers(io.Discard, io.Discard))...)
	if err != nil {
		t.Fatal(err)
	}
	return parser
}

func manual(t *testing.T) map[string]string {
	t.Helper()
	paths, _ := filepath.Glob("../../docs/*.md")
	pages := map[string]string{}
	for _, path := range append(paths, "../../README.md", "../../CONTRIBUTING.md") {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		pages[path] = string(text)
	}
	return pages
}

var (
	// call finds statemill at the start of a command, and takes its arguments.
	call = regexp.MustCompile("(?m)(?:^\t?|\\| |&& |\\.\\.\\. |\\$\\(|`)statemill ((?:'[^']*'|\"[^\"]*\"|[^\n`|<>#)&'\"])+)")
	word = regexp.MustCompile(`'[^']*'|"[^"]*"|\S+`)
)

// checkCalls parses each call in a text, and returns how many there are. In prose, a command may
// be named without its arguments.
func checkCalls(t *testing.T, where, text string) int {
	t.Helper()
	calls := call.FindAllStringSubmatch(text, -1)
	for _, c := range calls {
		args := word.FindAllString(c[1], -1)
		for i, arg := range args {
			args[i] = strings.Trim(arg, `'"`)
		}
		_, err := newParser(t).Parse(args)
		if err != nil && (c[0][0] != '`' || !strings.HasPrefix(err.Error(), "expected")) {
			t.Errorf("%s: statemill %s: %v", where, c[1], err)
		}
	}
	return len(calls)
}

func TestEveryCommandHasAnExampleThatParses(t *testing.T) {
	t.Parallel()
	for _, command := range newParser(t).Model.Leaves(false) {
		_, examples, _ := strings.Cut(command.Detail, "Example:")
		if checkCalls(t, command.Path(), examples) == 0 {
			t.Errorf("%s has no example", command.Path())
		}
	}
}

func TestTheManualsCommandsParseAndItsLinksResolve(t *testing.T) {
	t.Parallel()
	pages, calls := manual(t), 0
	fences, prose := regexp.MustCompile("(?s)```sh\n.*?```"), regexp.MustCompile("`statemill [^`]*`")
	for path, text := range pages {
		text = strings.ReplaceAll(text, "`statemill is publishing VERSION`", "")
		calls += checkCalls(t, path, strings.Join(slices.Concat(fences.FindAllString(text, -1), prose.FindAllString(text, -1)), "\n"))
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(text, -1) {
			target := filepath.Join(filepath.Dir(path), cmp.Or(link[1], filepath.Base(path)))
			_, err := os.Stat(target)
			if heading := "# " + strings.ReplaceAll(link[2], "-", " ") + "\n"; err != nil || link[2] != "" && !strings.Contains(strings.ToLower(strings.ReplaceAll(pages[target], "?", "")), heading) {
				t.Errorf("%s: %s is a broken link", path, link[0])
			}
		}
	}
	if calls == 0 {
		t.Error("the manual has no commands")
	}
}

func TestTheManualHasEverySettingOfTheServers(t *testing.T) {
	t.Parallel()
	page, commands := manual(t)["../../docs/configuration.md"], newParser(t).Model.Children
	for _, flag := range commands[slices.IndexFunc(commands, func(c *kong.Node) bool { return c.Name == "serve" })].Flags {
		if !strings.Contains(page, "`--"+flag.Name+"`") {
			t.Errorf("docs/configuration.md lacks --%s", flag.Name)
		}
	}
}
