package benchreport

import (
	"fmt"
	"slices"
)

// Rounds has one figure for each round of a measurement. Its lines give the median, which decides, and the spread.
type Rounds []float64

// Over divides each figure by that of the same round in other.
func (r Rounds) Over(other Rounds) Rounds {
	ratios := slices.Clone(r)
	for i := range ratios {
		ratios[i] /= other[i]
	}
	return ratios
}

// Median returns the middle figure.
func (r Rounds) Median() float64 { return slices.Sorted(slices.Values(r))[len(r)/2] }

// AtLeast prints the line for a target that is a floor.
func (r Rounds) AtLeast(pkg, what string, target float64, unit string) {
	line(pkg, what, r.Median(), r.spread(), "at least", target, unit, r.Median() >= target)
}

// AtMost prints the line for a target that is a ceiling.
func (r Rounds) AtMost(pkg, what string, target float64, unit string) {
	line(pkg, what, r.Median(), r.spread(), "at most", target, unit, r.Median() <= target)
}

// Under prints the line for a target that must not be reached.
func (r Rounds) Under(pkg, what string, target float64, unit string) {
	line(pkg, what, r.Median(), r.spread(), "under", target, unit, r.Median() < target)
}

// Note prints a figure that has no target.
func (r Rounds) Note(pkg, what, unit string) {
	fmt.Printf("%s: %s: %.2f%s%s (no target)\n", pkg, what, r.Median(), unit, r.spread())
}

func (r Rounds) spread() string {
	s, n := slices.Sorted(slices.Values(r)), len(r)
	return fmt.Sprintf(" (%d rounds: %.2f to %.2f, middle half %.2f to %.2f)", n, s[0], s[n-1], s[n/4], s[n-1-n/4])
}
