package jsonstate

import (
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// crew is a WaitGroup whose Wait raises its goroutines' first panic. Should a bug cause one, a
// server can then recover from it as from any other, and lose one render instead of the process.
type crew struct {
	running sync.WaitGroup
	cause   atomic.Pointer[string]
}

func (c *crew) Go(work func()) {
	c.running.Go(func() {
		defer func() {
			if cause := recover(); cause != nil {
				c.cause.CompareAndSwap(nil, new(fmt.Sprintf("%v\n%s", cause, debug.Stack())))
			}
		}()
		work()
	})
}

func (c *crew) Wait() {
	c.running.Wait()
	if cause := c.cause.Load(); cause != nil {
		panic(*cause)
	}
}
