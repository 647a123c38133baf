package inspect_test

import (
	"testing"

	"github.com/statemill/statemill/internal/query/inspect"
)

func TestTheModuleAndTheKeysOfAnAddress(t *testing.T) {
	t.Parallel()
	for address, want := range map[string][2]string{
		`aws_instance.web[0]`:                            {"", "aws_instance.web"},
		`data.module.module["a"]`:                        {"", "data.module.module"},
		`module.a.module.b[1].data.x.y`:                  {"module.a.module.b[1]", "module.a.module.b.data.x.y"},
		`module.a["x.module.y]\"["].x.y["].module.z\\"]`: {`module.a["x.module.y]\"["]`, "module.a.x.y"},
		`module.a["unfinished`:                           {"", "module.a"},
		`module.`:                                        {"", "module."},
	} {
		if got := [2]string{inspect.ModuleOf(address), inspect.WithoutKeys(address)}; got != want {
			t.Errorf("%s: got %q, want %q", address, got, want)
		}
	}
}
