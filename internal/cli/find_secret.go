package cli

import (
	"cmp"
	"context"
	"io"
	"iter"
	"strings"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
)

const maxSoughtSize = 64 << 10

// readSought leaves out the white space around the value, which a file or a paste often adds.
func readSought(console *command.Console) (string, error) {
	if display.IsTerminal(console.In) {
		return "", command.Usagef("--secret reads from a pipe or a file, since a terminal would show the value")
	}
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(console.In, textunicode.BOMOverride(transform.Nop)), maxSoughtSize+1))
	value := strings.TrimSpace(string(data))
	if err == nil && (value == "" || len(data) > maxSoughtSize || !utf8.ValidString(value)) {
		err = command.Usagef("--secret needs a text of up to %d KiB on standard input", maxSoughtSize>>10)
	}
	return value, err
}

func (c *findCmd) findSecret(ctx context.Context, g *globals, console *command.Console) error {
	value, err := readSought(console)
	if err != nil {
		return err
	}
	server, err := g.client()
	if err != nil {
		return err
	}
	next, stop := iter.Pull2(server.FindSecret(ctx, api.SecretSearch{Value: value, Workspaces: c.Workspaces}))
	defer stop()
	first, err, _ := next()
	if err != nil {
		return err
	}
	var holders []api.Searched
	progress, searched, skipped := display.NewProgress(console), 0, 0
	err = progress.During("searching", first.Total, func() error {
		for {
			v, err, more := next()
			switch {
			case err != nil || !more:
				return err
			case v.Skipped != "":
				skipped++
				progress.Notef("%s@%s was not searched: %s", v.Workspace, v.VersionID, v.Skipped)
			case v.Holds:
				holders = append(holders, v)
				fallthrough
			default:
				searched++
			}
			progress.Advance()
		}
	})
	// What was found before an error is still worth having.
	for _, v := range holders {
		err = cmp.Or(display.Line(console.Out, c.JSON, v, display.Holder), err)
	}
	switch {
	case err != nil:
		return err
	case skipped > 0:
		console.Notef("the value is in %d of %s searched, and %d more could not be searched", len(holders), display.Count(searched, "version"), skipped)
	default:
		console.Notef("the value is in %d of %s", len(holders), display.Count(searched, "version"))
	}
	return nil
}
