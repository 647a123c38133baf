package web

import (
	"cmp"
	"fmt"
	"html/template"
	"reflect"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/printable"
	"github.com/statemill/statemill/internal/store/queue"
	"github.com/statemill/statemill/pkg/jsonstate"
)

func functions() template.FuncMap {
	return template.FuncMap{
		"style":        func() template.CSS { return template.CSS(style) },
		"text":         text,
		"prose":        func(message string) []string { return strings.Split(text(message), "`") },
		"odd":          func(n int) bool { return n%2 == 1 },
		"number":       func(n any) string { return humanize.Commaf(toFloat(n)) },
		"bytes":        func(n any) string { return humanize.IBytes(uint64(toFloat(n))) },
		"ago":          humanize.Time,
		"timestamp":    func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04") },
		"contents":     contentsPath,
		"versions":     versionsPath,
		"changes":      changesPath,
		"address":      newAddressLink,
		"provider":     func(address string) string { return strings.TrimPrefix(address, "registry.terraform.io/") },
		"operation":    api.OperationName,
		"plural":       plural,
		"renderBadge":  renderBadge,
		"publishBadge": publishBadge,
		"holdBadge":    holdBadge,
		"queueName":    queueName,
	}
}

func toFloat(n any) float64 { return reflect.ValueOf(n).Convert(reflect.TypeFor[float64]()).Float() }

func plural(n int, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(n, noun, "")
}

// maxText is the most bytes of one name, value or message on a page.
const maxText = 2000

// text prepares anything that a state or a user wrote. The template escapes markup, and this makes
// visible the characters that are invisible or reorder their neighbours.
func text(s string) string {
	if len(s) > maxText {
		return printable.Escape(strings.ToValidUTF8(s[:maxText], "")) + fmt.Sprintf("… (%s more)", humanize.IBytes(uint64(len(s)-maxText)))
	}
	return printable.Escape(s)
}

// badge is a status. Its tone is a class of the style sheet.
type badge struct{ Word, Tone string }

func renderBadge(r api.Render) badge {
	b := badge{cmp.Or(string(r.Fidelity), string(r.Status)), "plain"}
	switch {
	case r.Fidelity == jsonstate.Exact:
		b.Tone = "good"
	case r.Fidelity == jsonstate.Inferred:
		b.Tone = "info"
	case r.Fidelity == jsonstate.Partial:
		b.Tone = "warn"
	case r.Status == api.RenderFailed:
		b.Tone = "bad"
	}
	return b
}

func publishBadge(v api.Version) badge {
	b := badge{string(v.Publish.Status), "plain"}
	switch v.Publish.Status {
	case api.Published, api.PublishAdopted:
		b.Tone = "good"
	case api.PublishQueued:
		b.Tone = "info"
	case api.PublishWaiting, api.PublishBlocked:
		b.Tone = "warn"
	case api.PublishStopped:
		b.Tone = "bad"
	default:
		if !v.Live {
			b.Word = "history"
		}
	}
	return b
}

func holdBadge(hold *api.Hold) badge {
	if hold.Stopped {
		return badge{string(api.PublishStopped), "bad"}
	}
	return badge{string(api.PublishWaiting), "warn"}
}

func queueName(q string) string {
	return cmp.Or(map[queue.Queue]string{
		queue.Events: "Events to take in",
		queue.Live:   "Live to render",
		queue.Recent: "Recent to render",
		queue.Bulk:   "Backfill to render",
		queue.Wake:   "Workspaces to publish",
	}[queue.Queue(q)], q)
}
