package cli

import (
	"context"
	"fmt"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
)

type webhooksCmd struct {
	Create webhooksCreateCmd `cmd:"" help:"Make a webhook, and print the secret that signs its calls."`
	List   webhooksListCmd   `cmd:"" help:"List the webhooks."`
	Test   webhooksTestCmd   `cmd:"" help:"Call a webhook once, with an event of the type webhook.test."`
	Delete webhooksDeleteCmd `cmd:"" help:"Stop calling a webhook."`
}

const webhookExample = "statemill webhooks create policy --url https://policy.example.com/statemill --workspaces 'acme/*'"

func (*webhooksCmd) Help() string {
	return "These need an admin token for every workspace.\n\n" + example(webhookExample)
}

type webhooksCreateCmd struct {
	Name       string            `arg:"" help:"What logs and listings call the webhook."`
	URL        string            `required:"" name:"url" env:"STATEMILL_WEBHOOK_URL" placeholder:"URL" help:"Where to POST events. If it holds a secret, give it in the variable."`
	Workspaces []pattern.Pattern `required:"" sep:"none" env:"STATEMILL_WEBHOOK_WORKSPACES" placeholder:"GLOB" help:"The workspaces whose events it gets, such as acme/prod-*, or * for all."`
}

func (*webhooksCreateCmd) Help() string { return example(webhookExample + " > secret") }

func (c *webhooksCreateCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	if len(c.Workspaces) > 1 {
		return command.Usagef("a webhook has one pattern; make a webhook for each")
	}
	made, err := server.CreateWebhook(ctx, api.WebhookRequest{Name: c.Name, URL: c.URL, Workspaces: c.Workspaces[0]})
	if err != nil {
		return err
	}
	console.Notef("made %s, for %s. Give its receiver this secret, which cannot be shown again", made.Name, made.Workspaces)
	_, err = fmt.Fprintln(console.Out, made.Secret)
	return err
}

type webhooksListCmd struct{ listing }

func (*webhooksListCmd) Help() string { return example("statemill webhooks list") }

func (c *webhooksListCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	return display.List(console, c.JSON, server.Webhooks(ctx), display.Table[api.Webhook]{
		Heading: "NAME\tHOST\tWORKSPACES\tCREATED\tBY",
		Empty:   "there are no webhooks; `statemill webhooks create` makes one",
		Row: func(w api.Webhook) []string {
			if w.Damage != "" {
				return []string{w.Name, w.Damage}
			}
			return []string{w.Name, w.Host, string(w.Workspaces), display.Time(w.Created), w.CreatedBy}
		},
	})
}

type webhooksTestCmd struct {
	Name string `arg:"" help:"The webhook's name."`
}

func (*webhooksTestCmd) Help() string { return example("statemill webhooks test policy") }

func (c *webhooksTestCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	return console.NoteSuccess(server.TestWebhook(ctx, c.Name), "%s took the test event", c.Name)
}

type webhooksDeleteCmd struct {
	Name string `arg:"" help:"The webhook's name."`
}

func (*webhooksDeleteCmd) Help() string { return example("statemill webhooks delete policy") }

func (c *webhooksDeleteCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	return console.NoteSuccess(server.DeleteWebhook(ctx, c.Name), "deleted %s; the events that it had not taken are not sent", c.Name)
}
