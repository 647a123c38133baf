package command

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// ParseAge reads an age such as 90d. It has no unit m, which could be read as months.
func ParseAge(text string) (age time.Duration, ok bool) {
	for suffix, unit := range map[string]time.Duration{"s": time.Second, "h": time.Hour, "d": 24 * time.Hour, "w": 7 * 24 * time.Hour} {
		number, found := strings.CutSuffix(text, suffix)
		if count, err := strconv.ParseUint(number, 10, 63); found && err == nil && count <= uint64(math.MaxInt64/unit) {
			return time.Duration(count) * unit, true
		}
	}
	return 0, false
}
