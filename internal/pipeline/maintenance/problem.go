package maintenance

import (
	"context"
	"errors"
	"fmt"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/store/streams"
	"github.com/statemill/statemill/pkg/events"
)

// problem is a finding, and how to end it.
type problem struct {
	api.Finding
	// fix is nil if the finding's command is not `statemill repair`, or if remove is set.
	fix func(context.Context) error
	// remove is a version to delete. A repair deletes them all together.
	remove *version
	// loses is set if ending the finding gives up data, which the operator must accept.
	loses bool
	// done is the message once the finding is repaired.
	done string
}

// repairCommand is for what all workspaces share if the workspace's name is zero.
func (w workspace) repairCommand() string {
	if w.ws == (events.Workspace{}) {
		return "statemill repair"
	}
	return "statemill repair " + w.ws.String()
}

// repairable is damage that a repair ends with no loss. action completes "`statemill repair` …".
func (w workspace) repairable(id string, cause any, action string, fix func(context.Context) error) problem {
	command := w.repairCommand()
	return problem{fix: fix, done: fmt.Sprintf("%v; this %s", cause, action), Finding: api.Finding{VersionID: id, Damage: true, Command: command, Message: fmt.Sprintf("%v; `%s` %s", cause, command, action)}}
}

// note is a leftover that harms nothing, and that a repair removes.
func (w workspace) note(id string, cause any, action string, fix func(context.Context) error) problem {
	p := w.repairable(id, cause, action, fix)
	p.Damage = false
	return p
}

// lost is damage that only a good copy can undo. remedy says how, and action what accepting the loss does.
func (w workspace) lost(id string, cause any, remedy, action string, fix func(context.Context) error) problem {
	command := w.repairCommand() + " --accept-loss"
	return problem{fix: fix, loses: true, done: fmt.Sprintf("%v; accepting the loss %s", cause, action), Finding: api.Finding{
		VersionID: id, Damage: true, Command: command, Message: fmt.Sprintf("%v; %s, or run `%s`, which %s", cause, remedy, command, action),
	}}
}

const fromBackup = "restore it from a backup"

// needsRecovery is damage to what NATS stores.
func needsRecovery(id string, cause any) problem {
	const command = "statemill recover"
	if err, ok := cause.(error); ok && errors.Is(err, streams.ErrLost) {
		cause = "NATS has lost some of its data, or has an older copy of it"
	}
	return problem{Finding: api.Finding{VersionID: id, Damage: true, Command: command, Message: fmt.Sprintf("%v; stop the servers, and run `%s`", cause, command)}}
}

// repaired returns the finding as it is reported once it has been ended.
func (p problem) repaired() api.Finding {
	p.Repaired, p.Message = true, p.done
	return p.Finding
}

func findings(problems []problem) (all []api.Finding) {
	for _, p := range problems {
		all = append(all, p.Finding)
	}
	return all
}

func runChecks(ctx context.Context, checks ...func(context.Context) ([]problem, error)) (problems []problem, _ error) {
	for _, check := range checks {
		found, err := check(ctx)
		if err != nil {
			return nil, err
		}
		problems = append(problems, found...)
	}
	return problems, nil
}
