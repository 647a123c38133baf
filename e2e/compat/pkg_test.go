//go:build e2e

package compat_test

import (
	"fmt"
	"go/types"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
)

func TestPkgHasNoIncompatibleChange(t *testing.T) {
	t.Parallel()
	loaded, err := packages.Load(&packages.Config{Context: t.Context(), Dir: tftest.Root(), Mode: packages.NeedName | packages.NeedTypes}, "./pkg/...")
	stack.Must(t, err)
	var lines []string
	for _, pkg := range loaded {
		if len(pkg.Errors) > 0 {
			t.Fatalf("loading %s: %v", pkg.PkgPath, pkg.Errors)
		}
		if strings.Contains(pkg.PkgPath, "/internal/") {
			continue
		}
		for _, name := range pkg.Types.Scope().Names() {
			if object := pkg.Types.Scope().Lookup(name); object.Exported() {
				lines = append(lines, describe(pkg.Name+"."+name, object)...)
			}
		}
	}
	checkReleased(t, "testdata/pkg.txt", lines)
}

// describe returns a line for each fact about an exported object that a program can rely on.
func describe(name string, object types.Object) []string {
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", name, typeString(object.Type()), object.Val().ExactString())}
	case *types.Var:
		return []string{"var " + name + " " + typeString(object.Type())}
	case *types.Func:
		return []string{"func " + name + " " + typeString(object.Type())}
	}
	declared := object.Type()
	// An interface is one line, since a new method breaks the types that implement it.
	lines := []string{"type " + name + " " + typeString(declared.Underlying())}
	if structure, ok := declared.Underlying().(*types.Struct); ok {
		lines = []string{"type " + name + " struct"}
		for field := range structure.Fields() {
			if field.Exported() {
				lines = append(lines, "field "+name+"."+field.Name()+" "+typeString(field.Type()))
			}
		}
	}
	if types.Comparable(declared) {
		lines = append(lines, "comparable "+name)
	}
	for receiver, of := range map[string]types.Type{name: declared, "*" + name: types.NewPointer(declared)} {
		for method := range types.NewMethodSet(of).Methods() {
			if method.Obj().Exported() {
				lines = append(lines, "method "+receiver+"."+method.Obj().Name()+" "+typeString(method.Type()))
			}
		}
	}
	return lines
}

// typeString leaves out the names of a function's parameters and results, on which no program relies.
func typeString(of types.Type) string {
	if signature, ok := of.(*types.Signature); ok {
		unnamed := func(tuple *types.Tuple) *types.Tuple {
			var all []*types.Var
			for v := range tuple.Variables() {
				all = append(all, types.NewParam(0, nil, "", v.Type()))
			}
			return types.NewTuple(all...)
		}
		of = types.NewSignatureType(nil, nil, nil, unnamed(signature.Params()), unnamed(signature.Results()), signature.Variadic())
	}
	return types.TypeString(of, (*types.Package).Name)
}
