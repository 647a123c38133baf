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

// newParser knows the command that args start with or, if there is none, all of them.
func newParser(t *testing.T, args ...string) *kong.Kong {
	t.Helper()
	return program(args).Parser(kong.Exit(func(int) {}), kong.Writers(io.Discard, io.Discard))
}

func manual(t *testing.T) map[string]string {
	t.Helper()
	var paths []string
	for _, glob := range []string{"*.md", "docs/*.md", "docs/*/*.md"} {
		found, _ := filepath.Glob("../../" + glob)
		paths = append(paths, found...)
	}
	pages := map[string]string{}
	for _, path := range paths {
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
		_, err := newParser(t, args...).Parse(args)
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
			if err != nil || link[2] != "" && !slices.Contains(anchors(pages[target]), link[2]) {
				t.Errorf("%s: %s is a broken link", path, link[0])
			}
		}
	}
	if calls == 0 {
		t.Error("the manual has no commands")
	}
}

var (
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\w -]`)
)

// anchors returns the names by which GitHub links to a page's headings.
func anchors(page string) (names []string) {
	for _, h := range heading.FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-"))
	}
	return names
}

func TestTheHelpOfServeIsGroupedWithFollowingFirst(t *testing.T) {
	t.Parallel()
	var help strings.Builder
	_, _ = program(nil).Parser(kong.Exit(func(int) {}), kong.Writers(&help, io.Discard)).Parse([]string{"serve", "--help"})
	_, flags, _ := strings.Cut(help.String(), "\nFlags:\n")
	ungrouped, topics, _ := strings.Cut(flags, "\n\nFollowing a bucket\n")
	if !strings.HasPrefix(topics, "  --watch-bucket=") {
		t.Errorf("no topic starts with --watch-bucket:\n%s", flags)
	}
	before := regexp.MustCompile(`(?m)^ +(?:-h, )?(--[\w-]+)`).FindAllString(ungrouped, -1)
	if got := strings.Fields(strings.Join(before, " ")); !slices.Equal(got, []string{"-h,", "--help", "--data-dir", "--server", "--token"}) {
		t.Errorf("these come before following a bucket: %s", got)
	}
}
