package cli

import (
	"context"
	"fmt"
	"time"

	"filippo.io/age"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
)

type keygenCmd struct{}

func (*keygenCmd) Help() string {
	return "It is an age key. If you lose it, you lose every state that it encrypts.\n\n" + example("(umask 077 && statemill keygen > statemill.key)")
}

func (*keygenCmd) Run(console *command.Console) error {
	key, err := age.GenerateX25519Identity()
	if err != nil {
		return err
	}
	console.Notef("made the key %s. Keep a copy away from the data and its backups: if you lose the key, you lose the state", key.Recipient())
	_, err = fmt.Fprintln(console.Out, key)
	return err
}

type rekeyCmd struct{}

func (*rekeyCmd) Help() string {
	return "It runs in the server, with the first key of the server's --key-file, so give every server that key first. " +
		"If it is interrupted, run it again. It exits with 1 if a blob could not be read.\n\n" + example("statemill rekey && statemill verify")
}

func (*rekeyCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	var last api.Rekeyed
	var printed time.Time
	left := 0
	for progress, err := range server.Rekey(ctx) {
		if err != nil && last.Key != "" {
			return fmt.Errorf("%w; run `statemill rekey` again to go on", err)
		}
		if err != nil {
			return err
		}
		last, left = progress, left+len(progress.Left)
		for _, cause := range progress.Left {
			console.Notef("left as it is: %s", cause)
		}
		if time.Since(printed) >= time.Second {
			printed = time.Now()
			console.Notef("%d of %s done, %s encrypted", last.WorkspacesDone, display.Count(last.Workspaces, "workspace"), display.Count(last.Encrypted, "blob"))
		}
	}
	fmt.Fprintf(console.Out, "encrypted %s with %s, and %d had that key already\n", display.Count(last.Encrypted, "blob"), last.Key, last.Unchanged)
	if left > 0 {
		return fmt.Errorf("%s could not be read", display.Count(left, "blob"))
	}
	console.Notef("before you remove an old key, check with `statemill verify` that nothing needs it")
	return nil
}
