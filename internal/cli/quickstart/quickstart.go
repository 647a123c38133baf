// Package quickstart puts off the first garbage collection until the heap has 64 MiB, so that a
// short command has none. Otherwise the libraries' initialisers alone cause two, which is a sixth
// of the time that `statemill show` takes on a small state. Servers keep the default.
//
// It is a package of its own, with almost no imports, so that it is initialised before them.
package quickstart

import (
	"os"
	"runtime"
	"runtime/debug"
	"slices"
)

// Undo restores the default, for a stage. It does nothing if the default is in force.
var Undo = func() {}

func init() {
	// Flags may come before the command. If another argument is "serve", only a little speed is lost.
	if os.Getenv("GOGC") != "" || slices.Contains(os.Args, "serve") {
		return
	}
	// The first goal is 4 MiB times this percentage.
	usual := debug.SetGCPercent(1600)
	Undo = func() { debug.SetGCPercent(usual) }
	runtime.AddCleanup(new(*byte), func(undo func()) { undo() }, Undo)
}
