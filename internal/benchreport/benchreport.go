// Package benchreport measures contenders side by side and prints how they stand against the project's targets.
package benchreport

import (
	"fmt"
	"runtime"
	"time"
)

// AtLeast prints the line for a target that is a floor.
func AtLeast(pkg, what string, got, target float64, unit string) {
	line(pkg, what, got, "", "at least", target, unit, got >= target)
}

// AtMost prints the line for a target that is a ceiling.
func AtMost(pkg, what string, got, target float64, unit string) {
	line(pkg, what, got, "", "at most", target, unit, got <= target)
}

// Under prints the line for a target that must not be reached.
func Under(pkg, what string, got, target float64, unit string) {
	line(pkg, what, got, "", "under", target, unit, got < target)
}

// Note prints a figure that has no target.
func Note(pkg, what string, got float64, unit string) {
	fmt.Printf("%s: %s: %.2f%s (no target)\n", pkg, what, got, unit)
}

func line(pkg, what string, got float64, spread, bound string, target float64, unit string, met bool) {
	verdict := "MISSED"
	if met {
		verdict = "met"
	}
	fmt.Printf("%s: %s: %.2f%s%s, target %s %g%s: %s\n", pkg, what, got, unit, spread, bound, target, unit, verdict)
}

// Compare returns the median nanoseconds that one operation of each contender takes, as Measure finds them.
func Compare(budget time.Duration, contenders ...func(n int)) (medians []float64) {
	for _, rounds := range Measure(budget, contenders...) {
		medians = append(medians, rounds.Median())
	}
	return medians
}

// Measure returns the nanoseconds that one operation of each contender takes. A contender performs n operations. The
// contenders take turns in short rounds, so that a change in the machine's load hits them alike.
func Measure(budget time.Duration, contenders ...func(n int)) []Rounds {
	const rounds = 31
	turn := budget / time.Duration((rounds+2)*len(contenders))
	timed := func(run func(int), n int) time.Duration {
		start := time.Now()
		run(n)
		return time.Since(start)
	}
	counts := make([]int, len(contenders))
	for i, run := range contenders {
		counts[i] = 1
		// One slow call, as during a garbage collection, must not leave a contender with too few operations.
		for min(timed(run, counts[i]), timed(run, counts[i])) < turn*2/3 {
			counts[i] *= 2
		}
	}
	samples := make([]Rounds, len(contenders))
	for range rounds {
		for i, run := range contenders {
			samples[i] = append(samples[i], float64(timed(run, counts[i]))/float64(counts[i]))
		}
	}
	return samples
}

// Heap returns the bytes in use once garbage is collected.
func Heap() float64 {
	runtime.GC()
	runtime.GC() // The second cycle empties sync.Pool's victim cache.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
