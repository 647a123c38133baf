package ledger_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/statemill/statemill/internal/store/ledger"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/record"
)

func TestARegisterThatCannotBeReadIsFoundAndDroppedByAReset(t *testing.T) {
	t.Parallel()
	env := ledgertest.New(t)
	good := ledger.NewRegister[string](env.Ledger, "good")
	_, err := good.Set(t.Context(), "kept", 0)
	must(t, err)
	must(t, env.Ledger.CheckRegisters(t.Context()))

	_, err = env.Conn.RequestWithContext(t.Context(), "statemill.register.bad", []byte(`{"format":1,"val`))
	must(t, err)
	if err := env.Ledger.CheckRegisters(t.Context()); !errors.Is(err, record.ErrCorrupt) || !strings.Contains(err.Error(), "register.bad") {
		t.Fatalf("got %v, want damage that names the register", err)
	}

	must(t, env.Ledger.Reset(t.Context()))
	must(t, env.Ledger.CheckRegisters(t.Context()))
	if value, _, err := good.Get(t.Context()); value != "kept" {
		t.Errorf("the other register has %q, %v", value, err)
	}
}
