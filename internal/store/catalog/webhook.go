package catalog

import (
	"bytes"
	"context"
	"iter"

	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/record"
)

const webhooksDir = "webhooks/"

func webhookKey(name string) string { return webhooksDir + escape(name) + ".json" }

// CreateWebhook stores a webhook. If the name is taken, the error matches fs.ErrExist.
func (c *Catalog) CreateWebhook(ctx context.Context, w record.Webhook) error {
	data, err := record.Encode(w)
	if err != nil {
		return err
	}
	return c.writeSecret(ctx, webhookKey(w.Name), bytes.NewReader(data), c.blobs.Create)
}

// Webhook returns one webhook, or nil if there is none.
func (c *Catalog) Webhook(ctx context.Context, name string) (*record.Webhook, error) {
	if !record.ValidID(name) {
		return nil, nil
	}
	data, err := c.getSecret(ctx, webhookKey(name))
	return decode[record.Webhook](webhookKey(name), data, err)
}

// ListedWebhook is a webhook in a listing. If Damage is set, it has only its name.
type ListedWebhook struct {
	record.Webhook
	Damage error
}

// Webhooks yields every webhook.
func (c *Catalog) Webhooks(ctx context.Context) iter.Seq2[ListedWebhook, error] {
	return iters.Map(c.blobs.Scan(ctx, blobstore.Query{Prefix: webhooksDir}), func(key string) (*ListedWebhook, error) {
		name := idOf(key)
		w, err := c.Webhook(ctx, name)
		switch {
		case IsDamage(err):
			return &ListedWebhook{record.Webhook{Name: name}, err}, nil
		case w == nil:
			return nil, err
		default:
			return &ListedWebhook{Webhook: *w}, nil
		}
	})
}

// DeleteWebhook removes a webhook, if it is there.
func (c *Catalog) DeleteWebhook(ctx context.Context, name string) error {
	return c.blobs.Delete(ctx, webhookKey(name))
}
