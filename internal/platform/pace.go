package platform

import (
	"context"
	"math"
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/statemill/statemill/internal/retry"
)

const (
	// burstPart of the allowance may go at once, and the rest is spread over the second, so that no
	// second holds more than the platform's limit.
	burstPart = 0.1

	minBackOff     = 50 * time.Millisecond
	defaultBackOff = time.Second
	maxBackOff     = time.Minute
)

// pace spaces API requests.
type pace struct {
	mu         sync.Mutex
	limiter    *rate.Limiter
	ceiling    float64
	advertised float64
	clients    int
	// quietUntil holds back every request after a 429, not only the one that met it.
	quietUntil time.Time
}

func newPace(ceiling float64) *pace {
	if ceiling <= 0 {
		ceiling = math.Inf(1)
	}
	p := &pace{limiter: rate.NewLimiter(rate.Inf, 1), ceiling: ceiling, advertised: math.Inf(1), clients: 1}
	p.adjust()
	return p
}

func (p *pace) adjust() {
	allowed := min(p.ceiling, p.advertised*(1-burstPart)) / float64(p.clients)
	if math.IsInf(allowed, 1) || rate.Limit(allowed) == p.limiter.Limit() {
		return
	}
	p.limiter.SetLimit(rate.Limit(allowed))
	p.limiter.SetBurst(max(1, int(allowed*burstPart)))
}

func (p *pace) share(clients int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clients = max(1, clients)
	p.adjust()
}

// learn takes the limit from a reply, if it names one.
func (p *pace) learn(header http.Header) {
	if limit, ok := positive(header, "X-RateLimit-Limit"); ok {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.advertised = limit
		p.adjust()
	}
}

// backOff notes a 429.
func (p *pace) backOff(header http.Header) {
	pause := defaultBackOff
	for _, name := range []string{"Retry-After", "X-RateLimit-Reset"} {
		if seconds, ok := positive(header, name); ok {
			pause = max(minBackOff, time.Duration(min(seconds, maxBackOff.Seconds())*float64(time.Second)))
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if until := time.Now().Add(pause); until.After(p.quietUntil) {
		p.quietUntil = until
	}
}

func positive(header http.Header, name string) (float64, bool) {
	n, err := strconv.ParseFloat(header.Get(name), 64)
	return n, err == nil && n > 0
}

// sitOut waits for the pause after a 429 to end.
func (p *pace) sitOut(ctx context.Context) error {
	p.mu.Lock()
	left := time.Until(p.quietUntil)
	p.mu.Unlock()
	return retry.Sleep(ctx, left)
}

// wait returns when the next request may go.
func (p *pace) wait(ctx context.Context) error {
	if err := p.sitOut(ctx); err != nil {
		return err
	}
	return p.limiter.Wait(ctx)
}
