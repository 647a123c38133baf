package jsonstate

import (
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// panicGroup is a WaitGroup whose Wait repeats the first panic of its goroutines in the caller.
// A server can then recover from a bug, and lose one render instead of the process.
type panicGroup struct {
	running sync.WaitGroup
	cause   atomic.Pointer[string]
}

func (g *panicGroup) Go(work func()) {
	g.running.Go(func() {
		defer func() {
			if cause := recover(); cause != nil {
				g.cause.CompareAndSwap(nil, new(fmt.Sprintf("%v\n%s", cause, debug.Stack())))
			}
		}()
		work()
	})
}

func (g *panicGroup) Wait() {
	g.running.Wait()
	if cause := g.cause.Load(); cause != nil {
		panic(*cause)
	}
}
