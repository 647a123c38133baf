package replay

import "time"

// The tests do not depend on the short time: where a reply is lost, the stand-in finalizes before the
// first retry. Package platform tests the waiting itself, on a fake clock.
func init() { settleTime = 200 * time.Millisecond }
