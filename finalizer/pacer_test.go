package finalizer

import (
	"testing"
	"time"
)

// Workers that are busy releasing one list's targets ask about a single target before the next list.
func TestGapGrowsWhenEveryOtherListHasOneTargetAndEndsWithQuiet(t *testing.T) {
	var p pacer
	now := time.Now()
	for range 10 {
		for _, targets := range []int{1, 100} {
			p.ask(now)
			p.end(now, targets)
			now = p.next
		}
		for range 20 {
			p.ask(now)
			now = now.Add(time.Second)
		}
	}
	if p.gap != maxGap {
		t.Fatalf("the gap is %v under load", p.gap)
	}
	now = now.Add(2 * maxGap)
	p.ask(now)
	if p.end(now, 1); p.gap != 0 {
		t.Fatalf("the gap is %v after a quiet time", p.gap)
	}
}
