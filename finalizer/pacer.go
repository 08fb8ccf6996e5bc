package finalizer

import "time"

const (
	burst  = 5
	minGap = 250 * time.Millisecond
	maxGap = 6 * time.Second
)

// pacer spaces lists so that targets deleted one after another share them. The first few lists after a quiet time
// start at once. Then the gap grows for as long as it gathers several targets, and shrinks when it does not, so that
// a client that awaits each deletion before the next is not slowed for nothing.
type pacer struct {
	streak int // Lists since the last quiet time.
	asked  time.Time
	gap    time.Duration
	next   time.Time // No list begins before it.
	shared bool      // Whether the last list had several targets.
}

// quiet reports whether the pacer may start afresh. Workers still picking up the last list's answers are not quiet.
func (p *pacer) quiet(now time.Time) bool {
	return now.Sub(p.next) > maxGap && now.Sub(p.asked) > maxGap
}

func (p *pacer) ask(now time.Time) {
	if p.quiet(now) {
		*p = pacer{}
	}
	p.asked = now
}

// end notes a list that was made for so many targets.
func (p *pacer) end(now time.Time, targets int) {
	p.streak++
	switch {
	case p.streak < burst:
	case targets > 1:
		p.gap = min(max(2*p.gap, minGap), maxGap)
	case p.shared:
		// One lone target proves nothing: the workers may have been too busy releasing to ask about the others.
		p.gap = max(p.gap, minGap)
	default:
		p.gap = max(p.gap/2, minGap)
	}
	p.next, p.shared = now.Add(p.gap), targets > 1
}
