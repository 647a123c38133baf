package platform

import (
	"context"
	"math"
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/statemill/statemill/internal/helpers/retry"
)

const (
	// burstFraction of the allowance may go at once, and the rest is spread over the second, so that no
	// second holds more than the platform's limit.
	burstFraction = 0.1

	minBackOff     = 50 * time.Millisecond
	defaultBackOff = time.Second
	maxBackOff     = time.Minute
)

// pacer spaces API requests.
type pacer struct {
	mu         sync.Mutex
	limiter    *rate.Limiter
	configured float64
	advertised float64
	clients    int
	// quietUntil holds back every request after a 429, not only the one that met it.
	quietUntil time.Time
}

func newPacer(configured float64) *pacer {
	if configured <= 0 {
		configured = math.Inf(1)
	}
	p := &pacer{limiter: rate.NewLimiter(rate.Inf, 1), configured: configured, advertised: math.Inf(1), clients: 1}
	p.adjust()
	return p
}

func (p *pacer) adjust() {
	allowed := min(p.configured, p.advertised*(1-burstFraction)) / float64(p.clients)
	if math.IsInf(allowed, 1) || rate.Limit(allowed) == p.limiter.Limit() {
		return
	}
	p.limiter.SetLimit(rate.Limit(allowed))
	p.limiter.SetBurst(max(1, int(allowed*burstFraction)))
}

func (p *pacer) share(clients int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clients = max(1, clients)
	p.adjust()
}

// readLimit takes the limit from a reply, if it names one.
func (p *pacer) readLimit(header http.Header) {
	if limit, ok := positiveHeader(header, "X-RateLimit-Limit"); ok {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.advertised = limit
		p.adjust()
	}
}

// backOff notes a 429.
func (p *pacer) backOff(header http.Header) {
	pause := defaultBackOff
	for _, name := range []string{"Retry-After", "X-RateLimit-Reset"} {
		if seconds, ok := positiveHeader(header, name); ok {
			pause = max(minBackOff, time.Duration(min(seconds, maxBackOff.Seconds())*float64(time.Second)))
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if until := time.Now().Add(pause); until.After(p.quietUntil) {
		p.quietUntil = until
	}
}

func positiveHeader(header http.Header, name string) (float64, bool) {
	n, err := strconv.ParseFloat(header.Get(name), 64)
	return n, err == nil && n > 0
}

// waitAfter429 waits for the pause after a 429 to end.
func (p *pacer) waitAfter429(ctx context.Context) error {
	p.mu.Lock()
	left := time.Until(p.quietUntil)
	p.mu.Unlock()
	return retry.Sleep(ctx, left)
}

// wait returns when the next request may go.
func (p *pacer) wait(ctx context.Context) error {
	if err := p.waitAfter429(ctx); err != nil {
		return err
	}
	return p.limiter.Wait(ctx)
}
