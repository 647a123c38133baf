package wiring

import (
	"context"
	"errors"
	"strings"

	"github.com/statemill/statemill/internal/blobstore"
)

func openBackend(_ context.Context, location string) (blobstore.Backend, error) {
	if strings.Contains(location, "://") {
		return nil, errors.New("--blob-url must be a folder")
	}
	return blobstore.NewFolder(location), nil
}
