//go:build e2e

package chaos_test

import (
	"net"
	"sync"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
)

// link is a TCP proxy that can be cut. Like a broken network it then passes nothing and closes
// nothing, and what was sent meanwhile arrives late.
type link struct {
	listener net.Listener
	// flowing is locked for writing while the link is cut.
	flowing sync.RWMutex
}

func newLink(t *testing.T, target string) *link {
	t.Helper()
	l := &link{listener: listen(t)}
	go func() {
		for {
			near, err := l.listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				_ = near.Close()
				continue
			}
			go l.forward(near, far)
			go l.forward(far, near)
		}
	}()
	return l
}

func (l *link) forward(from, to net.Conn) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		l.flowing.RLock()
		l.flowing.RUnlock() //nolint:staticcheck // It only waits. A blocked Write must not hold up a cut.
		if err == nil {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

func (l *link) cut()     { l.flowing.Lock() }
func (l *link) restore() { l.flowing.Unlock() }

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	stack.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}
