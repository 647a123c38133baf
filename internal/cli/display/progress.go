package display

import (
	"cmp"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/terraform/schemafetch"
)

// lineInterval is the time between the lines that replace the bar when there is no terminal.
const lineInterval = 5 * time.Second

// Progress shows how far a count of versions has got: as a bar on a terminal, and as plain lines
// elsewhere. It is safe for many goroutines.
type Progress struct {
	console *command.Console

	mu             sync.Mutex
	bar            *progressbar.ProgressBar
	doing          string
	done, total    int
	start, printed time.Time
}

// NewProgress returns one that shows nothing yet.
func NewProgress(console *command.Console) *Progress { return &Progress{console: console} }

// During shows the progress of work, which calls Advance up to total times.
func (p *Progress) During(doing string, total int, work func() error) error {
	if total == 0 {
		return work()
	}
	p.doing, p.done, p.total, p.start, p.printed = doing, 0, total, time.Now(), time.Now()
	if !IsTerminal(p.console.Err) {
		p.console.Notef("%s %s", doing, Count(total, "version"))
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

// Advance counts one version.
func (p *Progress) Advance() {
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
func (p *Progress) Notef(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		_ = p.bar.Clear()
	}
	p.console.Notef(format, args...)
}

// Download announces a download, and returns its body with a progress bar that is drawn only on a terminal.
func (p *Progress) Download(r schemafetch.Release, size int64, body io.Reader) io.ReadCloser {
	what := "downloading " + r.String()
	if size > 0 {
		what += " (" + command.Size(size).String() + ")"
	}
	p.console.Notef("%s", what)
	screen := io.Discard
	if IsTerminal(p.console.Err) {
		screen = p.console.Err
	}
	bar := progressbar.NewOptions64(cmp.Or(size, -1), progressbar.OptionSetWriter(screen), progressbar.OptionShowBytes(true),
		progressbar.OptionFullWidth(), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	return new(progressbar.NewReader(body, bar))
}
