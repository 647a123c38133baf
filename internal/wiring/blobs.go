package wiring

import (
	"context"

	"github.com/statemill/statemill/internal/blobstore"
	"github.com/statemill/statemill/internal/blobstore/bucket"
	"github.com/statemill/statemill/internal/cli/command"
)

func openBackend(ctx context.Context, location string) (blobstore.Backend, error) {
	if !bucket.IsURL(location) {
		return blobstore.NewFolder(location), nil
	}
	// The SDKs refresh credentials under this context, and must go on doing so while work drains.
	opened, err := bucket.Open(context.WithoutCancel(ctx), location)
	if err != nil {
		return nil, command.Usagef("%v", err)
	}
	return opened.Backend(), nil
}
