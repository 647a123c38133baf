package schemafetch

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/retry"
	"github.com/statemill/statemill/internal/terraform/schemafetch/registry"
)

var (
	// The next try after a package has failed downloads another, so it waits longer.
	requestPauses = retry.Policy{First: 2 * time.Second, Max: relistInterval}
	packagePauses = retry.Policy{First: time.Minute, Max: refreshInterval}

	errNoFit = errors.New("no published release fits")
)

// backoff is a run of failures.
type backoff struct {
	since, until time.Time
	state        api.FetchState
	message      string
}

// backoffs are by wanted release. One for a whole host has the host in place of the provider.
type backoffs map[Release]*backoff

func hostOf(r Release) Release {
	host, _, _ := strings.Cut(r.Provider, "/")
	return Release{Provider: host}
}

// find returns nil if the release may be tried.
func (all backoffs) find(r Release) *backoff {
	for _, b := range []*backoff{all[r], all[hostOf(r)]} {
		if b != nil && time.Now().Before(b.until) {
			return b
		}
	}
	return nil
}

// add notes a failure, and reports whether it is of a new kind.
func (all backoffs) add(r Release, state api.FetchState, message string, ofPackage bool) (isNew bool) {
	if state == api.FetchUnreachable {
		r = hostOf(r)
	}
	// A run has ended if the last pause was not followed by a failure.
	if isNew = all[r] == nil || all[r].state != state || time.Since(all[r].until) > relistInterval; isNew {
		all[r] = &backoff{since: time.Now(), state: state}
	}
	pauses := requestPauses
	if ofPackage {
		pauses = packagePauses
	}
	all[r].until, all[r].message = time.Now().Add(pauses.Pause(all[r].since)), message
	return isNew
}

// explain gives the reason that a release was not fetched, with the setting or the command that helps.
func (f *Fetcher) explain(err error) (api.FetchState, string) {
	const add = "To cache it from a folder that has it installed, run `statemill schemas add DIR`"
	unreachable, isUnreachable := errors.AsType[registry.UnreachableError](err)
	switch {
	case err == nil:
		return "", ""
	case isUnreachable:
		return api.FetchUnreachable, fmt.Sprintf("%v. statemill keeps trying; to fetch from elsewhere, set --%smirror", unreachable, f.FlagPrefix)
	case errors.Is(err, errNotAllowed):
		return api.FetchNotAllowed, err.Error()
	case errors.Is(err, errNoFit):
		return api.FetchNoFit, fmt.Sprintf("%v. %s", err, add)
	case errors.Is(err, registry.ErrNotPublished):
		return api.FetchNotPublished, fmt.Sprintf("%v. %s", err, add)
	default:
		return api.FetchFailed, fmt.Sprintf("%.400v. To cache it without running it here, use `statemill schemas import`", err)
	}
}
