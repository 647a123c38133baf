package parallel

import (
	"fmt"
	"runtime/debug"
	"sync/atomic"
)

// PanicError describes a panic by the type of its value and by its stack. The value itself is left
// out, because it could quote a state.
type PanicError struct {
	valueType string
	stack     []byte
}

func (p *PanicError) Error() string {
	return fmt.Sprintf("a panic with a value of type %s\n%s", p.valueType, p.stack)
}

// Catch calls do, and returns its panic or nil. A panic that FlatMap or ForEach has repeated keeps
// the stack of the goroutine in which it began.
func Catch(do func()) (caught *PanicError) {
	defer func() {
		switch value := recover().(type) {
		case nil:
		case *PanicError:
			caught = value
		default:
			caught = &PanicError{valueType: fmt.Sprintf("%T", value), stack: debug.Stack()}
		}
	}()
	do()
	return nil
}

// firstPanic carries a panic from the goroutines that a call starts to its caller, who can recover.
type firstPanic struct{ caught atomic.Pointer[PanicError] }

// catch returns do's error, or its panic as one.
func (f *firstPanic) catch(do func() error) (err error) {
	if caught := Catch(func() { err = do() }); caught != nil {
		f.caught.CompareAndSwap(nil, caught)
		return caught
	}
	return err
}

func (f *firstPanic) repeat() {
	if caught := f.caught.Load(); caught != nil {
		panic(caught)
	}
}
