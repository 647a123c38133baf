package cli

import (
	"bytes"
	"errors"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/query/timeline"
)

// date is an age, a day in UTC, or a full time.
type date struct{ time.Time }

func (d *date) UnmarshalText(text []byte) (err error) {
	if age, isAge := command.ParseAge(string(text)); isAge {
		d.Time = time.Now().Add(-age).Truncate(time.Second)
	} else if d.Time, err = time.Parse(time.DateOnly, string(text)); err != nil {
		err = d.Time.UnmarshalText(text)
	}
	// The zero time would stand for the whole workspace.
	if err != nil || d.Unix() < 0 {
		return errors.New("want an age such as 90d or 12h, a day since 1970 such as 2025-01-31, or a time such as 2025-01-31T12:00:00Z")
	}
	return nil
}

// lifetime is an age, or a duration such as 15m. Taking months for minutes would only shorten it.
type lifetime struct{ time.Duration }

func (l *lifetime) UnmarshalText(text []byte) error {
	length, ok := command.ParseAge(string(text))
	if !ok {
		length, _ = time.ParseDuration(string(text))
	}
	if length < time.Second {
		return errors.New("want a length of time such as 90d, 12h or 15m")
	}
	l.Duration = length
	return nil
}

// target is a pattern of workspaces or, if that is empty, one version.
type target struct {
	api.Ref
	pattern pattern.Pattern
}

func (t *target) UnmarshalText(text []byte) (err error) {
	if bytes.ContainsRune(text, '@') {
		t.Ref, err = timeline.ParseRef(string(text))
	} else {
		t.pattern, err = pattern.Parse(string(text))
	}
	return err
}

// grant is a flag's ROLE:GLOB.
type grant struct{ api.Grant }

func (g *grant) UnmarshalText(text []byte) (err error) {
	g.Grant, err = api.ParseGrant(string(text))
	return err
}

func apiGrants(flags []grant) (grants []api.Grant) {
	for _, g := range flags {
		grants = append(grants, g.Grant)
	}
	return grants
}
