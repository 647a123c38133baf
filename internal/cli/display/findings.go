package display

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/helpers/printable"
	"github.com/statemill/statemill/pkg/events"
)

// Findings prints the results of a check or a repair, and fails if any damage remains.
func Findings(console *command.Console, asJSON bool, results iter.Seq2[api.Verified, error]) error {
	workspaces, versions, faults, repairs := 0, 0, 0, 0
	text := console.Out
	if asJSON {
		text = io.Discard
	}
	for result, err := range results {
		if err == nil && asJSON {
			err = JSONLine(console.Out, result)
		}
		if err != nil {
			return err
		}
		if result.Versions > 0 {
			workspaces, versions = workspaces+1, versions+result.Versions
		}
		for _, use := range result.Keys {
			fmt.Fprintln(text, describeKeyUse(use))
		}
		for _, f := range result.Findings {
			if f.Repaired {
				repairs++
			} else if f.Damage {
				faults++
			}
			Finding(text, result.Workspace, f)
		}
	}
	summary := fmt.Sprintf("checked %s in %s", Count(versions, "version"), Count(workspaces, "workspace"))
	found := "found"
	if repairs > 0 {
		summary, found = summary+", made "+Count(repairs, "repair"), "left"
	}
	if faults > 0 {
		return fmt.Errorf("%s, and %s %s", summary, found, Count(faults, "fault"))
	}
	console.Notef("%s, and %s no damage", summary, found)
	return nil
}

// Finding writes one on a line.
func Finding(w io.Writer, ws events.Workspace, f api.Finding) {
	kind := "note"
	switch {
	case f.Repaired:
		kind = "repaired"
	case f.Damage:
		kind = "damage"
	}
	place := strings.Trim(ws.String()+"@"+f.VersionID, "/@")
	fmt.Fprintf(w, "%s: %s: %s\n", kind, cmp.Or(place, "shared"), printable.Escape(f.Message))
}

func describeKeyUse(use api.KeyUse) string {
	blobs := Count(use.Blobs, "blob")
	switch {
	case use.Key == "":
		return "no key: " + blobs + "; `statemill rekey` encrypts them"
	case use.Current:
		return "key " + use.Key + ": needed for " + blobs + ", and for new ones"
	default:
		return "key " + use.Key + ": still needed for " + blobs + "; `statemill rekey` moves them to the first key"
	}
}
