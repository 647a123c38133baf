package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/server/auth"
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
	Name       string            `arg:"" help:"What logs and listings call the token."`
	Grant      []grant           `sep:"none" env:"STATEMILL_TOKENS_GRANT" placeholder:"ROLE:GLOB" help:"A role in some workspaces, such as write:acme/prod. Repeat it for more."`
	Role       []string          `sep:"none" enum:"redacted,outputs,read,write,schemas,admin" placeholder:"ROLE" help:"The role in each of --workspaces: one of ${enum}."`
	Workspaces []pattern.Pattern `sep:"none" env:"STATEMILL_TOKENS_WORKSPACES" placeholder:"GLOB" help:"The workspaces for --role, such as acme/prod-*, or * for all. Repeat it for more."`
	Expires    lifetime          `env:"STATEMILL_TOKENS_EXPIRES" placeholder:"TIME" help:"How long it lasts, such as 90d (default: until it is revoked)."`
}

func (*tokensCreateCmd) Help() string {
	return "outputs sees only the current outputs. Every other role sees listings and redacted state. read adds state with its secrets, write adds to that locks, new versions and pins, " +
		"schemas adds the schema cache and pins, and admin may do everything.\n\n" +
		example("statemill tokens create ci --grant write:acme/app --grant outputs:acme/network --expires 90d > ci-token")
}

func (c *tokensCreateCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	switch {
	case len(c.Role) > 1:
		return command.Usagef("--role is given twice; for several roles, repeat --grant ROLE:GLOB")
	case (len(c.Role) == 0) != (len(c.Workspaces) == 0), len(c.Role)+len(c.Grant) == 0:
		return command.Usagef("give --grant ROLE:GLOB, or both --role and --workspaces")
	}
	token := api.Token{Name: c.Name, Grants: apiGrants(c.Grant)}
	for _, workspaces := range c.Workspaces {
		token.Grants = append(token.Grants, api.Grant{Role: c.Role[0], Workspaces: workspaces})
	}
	if c.Expires.Duration > 0 {
		token.Expires = time.Now().Add(c.Expires.Duration)
	}
	made, err := server.CreateToken(ctx, token)
	if err != nil {
		return err
	}
	until := ""
	if !made.Expires.IsZero() {
		until = " until " + display.Time(made.Expires)
	}
	console.Notef("made %s, with %s%s. Keep the token: it cannot be shown again", made.Name, api.FormatGrants(token.Grants), until)
	_, err = fmt.Fprintln(console.Out, made.Secret)
	return err
}

type tokensListCmd struct{ listing }

func (*tokensListCmd) Help() string {
	return "A token with several grants has its roles and workspaces in the same order. LAST USED may be up to an hour too early.\n\n" + example("statemill tokens list")
}

func (c *tokensListCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	return display.List(console, c.JSON, server.Tokens(ctx), display.Table[api.Token]{
		Heading: "NAME\tROLE\tWORKSPACES\tCREATED\tBY\tEXPIRES\tLAST USED",
		Empty:   "there is only the admin token; `statemill tokens create` makes others",
		Row: func(t api.Token) []string {
			var roles, workspaces []string
			for _, g := range t.Grants {
				roles, workspaces = append(roles, g.Role), append(workspaces, string(g.Workspaces))
			}
			expires, used := "never", "-"
			if !t.Expires.IsZero() {
				expires = display.Time(t.Expires)
				if t.Expires.Before(time.Now()) {
					expires += " (expired)"
				}
			}
			if !t.LastUsed.IsZero() {
				used = display.Time(t.LastUsed)
			}
			return []string{t.Name, strings.Join(roles, ","), strings.Join(workspaces, ","), display.Time(t.Created), t.CreatedBy, expires, used}
		},
	})
}

type tokensRevokeCmd struct {
	Name string `arg:"" help:"The token's name."`
}

func (*tokensRevokeCmd) Help() string { return example("statemill tokens revoke ci") }

func (c *tokensRevokeCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	return console.NoteSuccess(server.RevokeToken(ctx, c.Name), "revoked %s; every replica refuses it within %s", c.Name, auth.RevocationDelay)
}
