package catalog

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/schemacache"
)

// IsDamage reports whether an error means that something stored is missing or corrupt: a blob, a cached schema or
// what NATS holds. Waiting does not end damage, as it does an outage. A missing key, a newer format and a deleted
// version are not damage.
func IsDamage(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, record.ErrCorrupt) || IsSchemaDamage(err)
}

// IsSchemaDamage reports whether the damage is to a cached schema, so that the version being read may be whole.
func IsSchemaDamage(err error) bool { return errors.As(err, new(*schemacache.DamageError)) }

// UnlessDamage returns nil in place of damage, for a caller that can do without what is damaged.
func UnlessDamage(err error) error {
	if IsDamage(err) {
		return nil
	}
	return err
}

// DescribeDamage adds to an error the command that leads to its repair.
func DescribeDamage(err error) string {
	return fmt.Sprintf("%v; `statemill verify` says how to repair it", err)
}
