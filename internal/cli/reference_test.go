package cli

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/server/wiring"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

var update = flag.Bool("update", false, "write docs/reference/flags.md again")

func TestTheReferenceOfFlagsIsUpToDate(t *testing.T) {
	const path = "../../docs/reference/flags.md"
	want := newFlagReference().String()
	if *update {
		ledgertest.Must(t, os.WriteFile(path, []byte(want), 0o600))
	}
	if got, err := os.ReadFile(path); string(got) != want {
		t.Errorf("docs/reference/flags.md is out of date: run `make golden` (%v)", err)
	}
	// A second machine would otherwise write another file.
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_DATA_HOME", t.TempDir())
	t.Setenv("STATEMILL_LISTEN", "127.0.0.1:1")
	if newFlagReference().String() != want {
		t.Error("the reference depends on the environment")
	}
}

const flagsIntroduction = "# Commands and flags\n\n" +
	"`make golden` writes this page from the code. `--help` after any command shows the same, with examples.\n\n" +
	"Every flag can also be given in its variable. A variable whose name ends in `TOKEN`, `PASSWORD` or `SECRET` can be read from a file,\n" +
	"as in `TFE_TOKEN_FILE=/run/secrets/platform`. A value that ends in `,...` is a list: repeat the flag, or separate its items with commas.\n"

// flagRow is a line of a table. Commands share a flag if its rows are equal.
type flagRow struct{ usage, variables, preset, meaning string }

// flagReference has the flags of all five programs.
type flagReference struct {
	root   *kong.Node
	stages []*kong.Node
	// rows are in order of appearance, with the servers' first.
	rows   []flagRow
	takers map[flagRow][]string
	// topics has an entry for each setting of a server.
	topics map[flagRow]string
}

func newFlagReference() *flagReference {
	r := &flagReference{root: program(nil).Parser().Model.Node, takers: map[flagRow][]string{}, topics: map[flagRow]string{}}
	for _, stage := range []command.Program{wiring.IngestProgram, wiring.RenderProgram, wiring.PublishProgram, wiring.IndexProgram} {
		r.stages = append(r.stages, stage.Parser().Model.Node)
	}
	commands := r.root.Leaves(false)
	servers := append([]*kong.Node{commands[slices.IndexFunc(commands, isServe)]}, r.stages...)
	for _, node := range slices.Concat(servers, slices.DeleteFunc(commands, isServe)) {
		for _, f := range r.flagsOf(node) {
			row := describeFlag(f)
			if r.takers[row] == nil {
				r.rows = append(r.rows, row)
			}
			r.takers[row] = append(r.takers[row], cmp.Or(node.Path(), node.Name))
			if slices.Contains(servers, node) {
				r.topics[row] = cmp.Or(f.Group, &kong.Group{Title: "Other"}).Title
			}
		}
	}
	return r
}

func isServe(n *kong.Node) bool { return n.Name == "serve" }

// flagsOf leaves out those that every command takes.
func (r *flagReference) flagsOf(node *kong.Node) []*kong.Flag {
	return slices.DeleteFunc(slices.Concat(node.AllFlags(true)...), func(f *kong.Flag) bool {
		return slices.ContainsFunc(r.root.Flags, func(global *kong.Flag) bool { return describeFlag(global) == describeFlag(f) })
	})
}

var defaultInHelp = regexp.MustCompile(` \(default: ([^)]*)\)`)

func describeFlag(f *kong.Flag) flagRow {
	row := flagRow{usage: f.String(), variables: codeList(f.Envs), meaning: cell(defaultInHelp.ReplaceAllString(f.Help, ""))}
	if f.Tag.Negatable != "" {
		row.usage = "--[no-]" + f.Name
	}
	switch described := defaultInHelp.FindStringSubmatch(f.Help); {
	case f.Required:
		row.preset = "required"
	case f.HasDefault:
		row.preset = "`" + f.Default + "`"
		if f.PlaceHolder == "" && !f.IsBool() {
			row.usage = "--" + f.Name + "=VALUE"
		}
	case described != nil:
		row.preset = cell(described[1])
	}
	return row
}

// cell keeps Markdown from acting on a help text.
var cell = strings.NewReplacer("|", `\|`, "*", `\*`, "~", `\~`, "$", `\$`, "[", `\[`, "<", `\<`).Replace

func codeList(words []string) string {
	if len(words) == 0 {
		return ""
	}
	return "`" + strings.Join(words, "`, `") + "`"
}

func (r *flagReference) isShared(row flagRow) bool {
	return len(r.takers[row]) > 1 || r.topics[row] != ""
}

func (r *flagReference) String() string {
	var page strings.Builder
	page.WriteString(flagsIntroduction + "\n## Every command\n\nThe programs `ingest`, `render`, `publish` and `index` take only `--data-dir` of these.\n")
	var global []flagRow
	for _, f := range r.root.Flags {
		if f.Name != "help" {
			global = append(global, describeFlag(f))
		}
	}
	r.writeTable(&page, global, false)

	page.WriteString("\n## Servers\n\n`serve` runs every stage. Each of these programs runs one, and needs `--nats-url`:\n\n")
	for _, stage := range r.stages {
		fmt.Fprintf(&page, "- `%s` is %s\n", stage.Name, stage.Help)
	}
	var written []string
	for _, row := range r.rows {
		if topic := r.topics[row]; topic != "" && !slices.Contains(written, topic) {
			written = append(written, topic)
			fmt.Fprintf(&page, "\n### %s\n", topic)
			r.writeTable(&page, r.selectRows(func(row flagRow) bool { return r.topics[row] == topic }), true)
		}
	}

	page.WriteString("\n## Shared by several commands\n")
	r.writeTable(&page, r.selectRows(func(row flagRow) bool { return r.isShared(row) && r.topics[row] == "" }), true)

	page.WriteString("\n## Commands\n")
	for _, node := range r.root.Leaves(false) {
		r.writeCommand(&page, node)
	}
	return page.String()
}

// selectRows puts the rows of one flag next to each other.
func (r *flagReference) selectRows(wanted func(flagRow) bool) []flagRow {
	rows := slices.DeleteFunc(slices.Clone(r.rows), func(row flagRow) bool { return !wanted(row) })
	first := func(row flagRow) int {
		return slices.IndexFunc(r.rows, func(other flagRow) bool { return other.usage == row.usage })
	}
	slices.SortStableFunc(rows, func(a, b flagRow) int { return first(a) - first(b) })
	return rows
}

func (r *flagReference) writeCommand(page *strings.Builder, node *kong.Node) {
	usage := []string{"statemill", node.Path()}
	for _, argument := range node.Positional {
		usage = append(usage, argument.Summary())
	}
	fmt.Fprintf(page, "\n### %s\n\n%s\n\n```text\n%s\n```\n", node.Path(), cell(node.Help), strings.Join(usage, " "))
	if isServe(node) {
		page.WriteString("\nIt takes the flags of [the servers](#servers).\n")
		return
	}
	if len(node.Positional) > 0 {
		page.WriteString("\n")
	}
	for _, argument := range node.Positional {
		fmt.Fprintf(page, "- `%s`: %s\n", argument.Name, cell(argument.Help))
	}
	var own []flagRow
	var shared []string
	for _, f := range r.flagsOf(node) {
		if row := describeFlag(f); r.isShared(row) {
			shared = append(shared, "--"+f.Name)
		} else {
			own = append(own, row)
		}
	}
	r.writeTable(page, own, false)
	if shared != nil {
		fmt.Fprintf(page, "\nShared flags, from the tables above: %s.\n", codeList(shared))
	}
}

func (r *flagReference) writeTable(page *strings.Builder, rows []flagRow, withTakers bool) {
	for n, row := range rows {
		heading, cells := []string{"Flag", "Variable", "Default", "Meaning"}, []string{"`" + row.usage + "`", row.variables, row.preset, row.meaning}
		if withTakers {
			heading, cells = append(heading, "Taken by"), append(cells, codeList(r.takers[row]))
		}
		if n == 0 {
			fmt.Fprintf(page, "\n| %s |\n|%s\n", strings.Join(heading, " | "), strings.Repeat("---|", len(heading)))
		}
		fmt.Fprintf(page, "| %s |\n", strings.Join(cells, " | "))
	}
}
