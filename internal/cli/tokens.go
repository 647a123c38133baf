package cli

import (
	"context"
	"fmt"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/auth"
	"github.com/statemill/statemill/internal/cli/command"
	"github.com/statemill/statemill/internal/client"
	"github.com/statemill/statemill/internal/pattern"
)

type tokensCmd struct {
	Create tokensCreateCmd `cmd:"" help:"Make a token, and print it."`
	List   tokensListCmd   `cmd:"" help:"List the tokens."`
	Revoke tokensRevokeCmd `cmd:"" help:"Make a token stop working."`
}

func (*tokensCmd) Help() string {
	return "These need an admin token for every workspace.\n\n" + example("statemill tokens create ci --role write --workspaces 'acme/*'")
}

type tokensCreateCmd struct {
	Name       string          `arg:"" help:"What logs and listings call the token."`
	Role       auth.Role       `required:"" enum:"redacted,outputs,read,write,schemas,admin" placeholder:"ROLE" help:"One of ${enum}."`
	Workspaces pattern.Pattern `required:"" env:"STATEMILL_TOKENS_WORKSPACES" placeholder:"GLOB" help:"The workspaces that it covers, such as acme/prod-*, or * for all."`
}

func (*tokensCreateCmd) Help() string {
	return "outputs sees only the current outputs. Every other role sees listings and redacted state. read adds state with its secrets, write adds to that locks and new versions, " +
		"schemas adds the schema cache and pins, and admin may do everything.\n\n" +
		example("statemill tokens create ci --role write --workspaces 'acme/*' > ci-token")
}

func (c *tokensCreateCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	made, err := server.CreateToken(ctx, api.Token{Name: c.Name, Role: string(c.Role), Workspaces: c.Workspaces})
	if err != nil {
		return err
	}
	console.Notef("made %s, with the role %s in %s. Keep the token: it cannot be shown again", made.Name, made.Role, made.Workspaces)
	_, err = fmt.Fprintln(console.Out, made.Secret)
	return err
}

type tokensListCmd struct{ listing }

func (*tokensListCmd) Help() string { return example("statemill tokens list") }

func (c *tokensListCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	n, err := printList(console.Out, c.listing, server.Tokens(ctx), "NAME\tROLE\tWORKSPACES\tCREATED\tBY", func(t api.Token) []string {
		return []string{t.Name, t.Role, string(t.Workspaces), timestamp(t.Created), t.CreatedBy}
	})
	if err == nil && n == 0 {
		console.Notef("there is only the admin token; `statemill tokens create` makes others")
	}
	return err
}

type tokensRevokeCmd struct {
	Name string `arg:"" help:"The token's name."`
}

func (*tokensRevokeCmd) Help() string { return example("statemill tokens revoke ci") }

func (c *tokensRevokeCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	err := server.RevokeToken(ctx, c.Name)
	if err == nil {
		console.Notef("revoked %s; every replica refuses it within %s", c.Name, auth.RevocationDelay)
	}
	return err
}
