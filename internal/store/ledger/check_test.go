package ledger_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/internal/store/register"
)

func TestARegisterThatCannotBeReadIsFoundAndDroppedByAReset(t *testing.T) {
	t.Parallel()
	env := ledgertest.New(t)
	good := register.New[string](env.Ledger.Registers, "good")
	_, err := good.Set(t.Context(), "kept", 0)
	must(t, err)
	must(t, env.Ledger.Registers.Check(t.Context()))

	_, err = env.Conn.RequestWithContext(t.Context(), "statemill.register.bad", []byte(`{"format":1,"val`))
	must(t, err)
	if err := env.Ledger.Registers.Check(t.Context()); !errors.Is(err, record.ErrCorrupt) || !strings.Contains(err.Error(), "register.bad") {
		t.Fatalf("got %v, want damage that names the register", err)
	}

	must(t, env.Ledger.Reset(t.Context()))
	must(t, env.Ledger.Registers.Check(t.Context()))
	if value, _, err := good.Get(t.Context()); value != "kept" {
		t.Errorf("the other register has %q, %v", value, err)
	}
}
