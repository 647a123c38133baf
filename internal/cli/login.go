package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
)

type loginCmd struct {
	IDToken  string `name:"id-token" placeholder:"JWT" help:"The job's identity token. Give it in the variable, or in the file that STATEMILL_ID_TOKEN_FILE names."`
	Audience string `default:"statemill" placeholder:"TEXT" help:"The audience to ask GitHub Actions for (default: ${default})."`
}

func (*loginCmd) Help() string {
	return "On GitHub Actions, a job with the permission id-token: write needs no identity token given.\n\n" +
		example(`STATEMILL_TOKEN="$(statemill login --server https://statemill.example.com)"`)
}

func (c *loginCmd) Run(ctx context.Context, g *globals, console *command.Console) error {
	server, err := client.New(cmp.Or(g.Server, g.localServer()), "")
	if err != nil {
		return err
	}
	idToken := c.IDToken
	if idToken == "" {
		if idToken, err = client.GitHubIdentity(ctx, c.Audience); err != nil {
			return err
		}
	}
	made, err := server.Exchange(ctx, idToken)
	if err != nil {
		return err
	}
	console.Notef("logged in as %s, with %s until %s", made.Name, api.FormatGrants(made.Grants), display.Time(made.Expires))
	_, err = fmt.Fprintln(console.Out, made.Secret)
	return err
}
