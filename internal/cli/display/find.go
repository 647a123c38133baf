package display

import (
	"cmp"
	"fmt"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/helpers/printable"
	"github.com/statemill/statemill/pkg/events"
)

// Found describes an instance that a search found.
func Found(found api.Found) string {
	title := api.Change{Address: found.Address, DeposedKey: found.DeposedKey}.Title()
	line := fmt.Sprintf("%s\t%s\t%s", found.Workspace, printable.Escape(title), printable.Escape(cmp.Or(found.ID, found.ARN, "-")))
	switch {
	case found.Since.IsZero():
		return line
	case found.Until.IsZero():
		return line + "\t" + Time(found.Since) + "\tnow"
	default:
		return line + "\t" + Time(found.Since) + "\t" + Time(found.Until)
	}
}

// Holder names a version that holds a secret, as `statemill delete` takes it.
func Holder(v api.Searched) string {
	return fmt.Sprintf("%s@%s\tserial %d\t%s", v.Workspace, v.VersionID, v.Serial, Time(v.Time))
}

// ShownGaps is how many notes on what an answer lacks are printed, since an index that is being built has one for each workspace.
const ShownGaps = 20

// Gaps tells the user where an answer may be incomplete.
type Gaps struct {
	Console *command.Console
	// Format takes a workspace and the reason.
	Format       string
	Limit, Count int
}

// Add takes the zero workspace for a reason that holds for all of them.
func (g *Gaps) Add(ws events.Workspace, reason string) {
	g.Count++
	switch {
	case ws == events.Workspace{}:
		g.Console.Notef("%s", reason)
	case g.Count <= g.Limit:
		g.Console.Notef(g.Format, ws, reason)
	}
}

// Finish says how many notes were left out.
func (g *Gaps) Finish() {
	if g.Count > g.Limit {
		g.Console.Notef("there are %d more such notes; --workspaces narrows them down", g.Count-g.Limit)
	}
}
