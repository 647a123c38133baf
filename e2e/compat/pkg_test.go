//go:build e2e

package compat_test

import (
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"

	"github.com/statemill/statemill/e2e/stack"
)

func TestPkgHasNoIncompatibleChange(t *testing.T) {
	t.Parallel()
	forEachRelease(t, func(t *testing.T, released, current build) {
		for _, change := range apidiff.ModuleChanges(publicPackages(t, released), publicPackages(t, current)).Changes {
			if !change.Compatible {
				t.Error(change.Message)
			}
		}
	})
}

// publicPackages loads the types of the packages that another module can import.
func publicPackages(t *testing.T, b build) *apidiff.Module {
	t.Helper()
	loaded, err := packages.Load(&packages.Config{Context: t.Context(), Dir: b.source, Mode: packages.NeedName | packages.NeedTypes}, "./pkg/...")
	stack.Must(t, err)
	module := &apidiff.Module{Path: "github.com/statemill/statemill"}
	for _, pkg := range loaded {
		if len(pkg.Errors) > 0 {
			t.Fatalf("loading %s from %s: %v", pkg.PkgPath, b.source, pkg.Errors)
		}
		if !strings.Contains(pkg.PkgPath+"/", "/internal/") {
			module.Packages = append(module.Packages, pkg.Types)
		}
	}
	if len(module.Packages) == 0 {
		t.Fatalf("%s has no public package", b.source)
	}
	return module
}
