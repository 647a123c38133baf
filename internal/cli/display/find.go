package display

import (
	"cmp"
	"fmt"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/helpers/printable"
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

// Incomplete tells the user why an answer may be incomplete, on one line for each cause.
func Incomplete(console *command.Console, causes []string) {
	for _, cause := range causes {
		console.Notef("the answer may be incomplete: %s", cause)
	}
}
