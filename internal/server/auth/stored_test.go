package auth_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/server/auth"
	"github.com/statemill/statemill/internal/store/blobstore"
)

func TestTokensThatEarlierReleasesStoredGrantWhatTheyDid(t *testing.T) {
	const several = `"grants":[{"role":"write","workspaces":"acme/app"},{"role":"outputs","workspaces":"acme/network"}]`
	for name, c := range map[string]struct {
		fields         string
		write, outputs pattern.Set
		err            error
	}{
		"a role alone":              {`"role":"write","workspaces":"acme/app"`, pattern.Set{"acme/app"}, pattern.Set{"acme/app"}, nil},
		"a repeated role":           {`"role":"write","workspaces":"acme/app",` + several, pattern.Set{"acme/app"}, pattern.Set{"acme/app", "acme/network"}, nil},
		"an expiry, and so no role": {`"role":"","workspaces":"acme/app","expires":"2999-01-01T00:00:00Z",` + several, pattern.Set{"acme/app"}, pattern.Set{"acme/app", "acme/network"}, nil},
		"an expiry in the past":     {`"role":"","workspaces":"acme/app","expires":"1999-01-01T00:00:00Z",` + several, nil, nil, auth.ErrExpired},
		"grants that differ":        {`"role":"admin","workspaces":"*","grants":[{"role":"outputs","workspaces":"acme/network"}]`, nil, pattern.Set{"acme/network"}, nil},
		"no grant":                  {`"grants":[]`, nil, nil, nil},
	} {
		t.Run(name, func(t *testing.T) {
			withTwoReplicas(t, func(t *testing.T, store *countingBackend, here, _ *auth.Tokens) {
				const secret = "sm_stored"
				stored := `{"format":1,"value":{"name":"ci",` + c.fields + `,"created":"1998-01-01T00:00:00Z","created_by":"admin"}}`
				must(t, blobstore.New(store).Put(t.Context(), fmt.Sprintf("tokens/%x.json", sha256.Sum256([]byte(secret))), []byte(stored)))
				access, err := here.Check(t.Context(), secret)
				if !errors.Is(err, c.err) || !slices.Equal(access.Scope(auth.Write), c.write) || !slices.Equal(access.Scope(auth.Outputs), c.outputs) || access.Scope(auth.Admin) != nil {
					t.Errorf("Check = %+v, %v", access, err)
				}
			})
		})
	}
}
