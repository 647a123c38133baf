package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"time"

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
		if idToken, err = gitHubIdentity(ctx, c.Audience); err != nil {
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

// gitHubIdentity asks the runner for the job's identity token.
func gitHubIdentity(ctx context.Context, audience string) (string, error) {
	address, err := url.Parse(os.Getenv("ACTIONS_ID_TOKEN_REQUEST_URL"))
	if err != nil || address.Host == "" {
		return "", errors.New("there is no identity token: set STATEMILL_ID_TOKEN or STATEMILL_ID_TOKEN_FILE or, on GitHub Actions, give the job the permission id-token: write")
	}
	query := address.Query()
	query.Set("audience", audience)
	address.RawQuery = query.Encode()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return "", err
	}
	req.Header.Set("Authorization", "Bearer "+os.Getenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN"))
	resp, err := (&http.Client{Timeout: time.Minute}).Do(req)
	if err != nil {
		return "", fmt.Errorf("asking GitHub Actions for an identity token: %w", errors.Unwrap(err))
	}
	defer resp.Body.Close()
	var reply struct{ Value string }
	if resp.StatusCode != http.StatusOK || json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&reply) != nil || reply.Value == "" {
		return "", fmt.Errorf("GitHub Actions gave no identity token (%s)", resp.Status)
	}
	return reply.Value, nil
}
