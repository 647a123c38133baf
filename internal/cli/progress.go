package cli

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/statemill/statemill/internal/helpers/command"
)

// lineInterval is the time between the lines that replace the bar when there is no terminal.
const lineInterval = 5 * time.Second

// progress shows how far a count of versions has got: as a bar on a terminal, and as plain lines
// elsewhere. It is safe for many goroutines.
type progress struct {
	console *command.Console

	mu             sync.Mutex
	bar            *progressbar.ProgressBar
	doing          string
	done, total    int
	start, printed time.Time
}

func newProgress(console *command.Console) *progress { return &progress{console: console} }

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// During shows the progress of work, which calls Advance up to total times.
func (p *progress) During(doing string, total int, work func() error) error {
	if total == 0 {
		return work()
	}
	p.doing, p.done, p.total, p.start, p.printed = doing, 0, total, time.Now(), time.Now()
	if !isTerminal(p.console.Err) {
		p.console.Notef("%s %s", doing, pluralize(total, "version"))
		return work()
	}
	p.bar = progressbar.NewOptions(total,
		progressbar.OptionSetWriter(p.console.Err), progressbar.OptionSetDescription(doing), progressbar.OptionFullWidth(),
		progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString("versions"),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetRenderBlankState(true))
	defer func() {
		fmt.Fprintln(p.console.Err)
		p.bar = nil
	}()
	return work()
}

func (p *progress) Advance() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done++
	if p.bar != nil {
		_ = p.bar.Add(1) // A terminal that has gone is no reason to stop.
	} else if time.Since(p.printed) >= lineInterval {
		p.printed = time.Now()
		rate := float64(p.done) / time.Since(p.start).Seconds()
		left := time.Duration(float64(p.total-p.done)/rate) * time.Second
		p.console.Notef("%s: %d of %d, %.1f a second, %s left", p.doing, p.done, p.total, rate, left)
	}
}

// Notef prints a note clear of the bar.
func (p *progress) Notef(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		_ = p.bar.Clear()
	}
	p.console.Notef(format, args...)
}
