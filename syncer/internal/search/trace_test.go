package search

import (
	"fmt"
	"slices"

	"github.com/tandem/tandem/syncer/internal/record"
)

// A counterexample is found again by taking the same moves from the start.

// walk goes from the start to state n.
func (g *graph) walk(m *model, s state, n uint32) (end state, trace []string) {
	if n == 0 {
		return s, nil
	}
	end, trace = g.walk(m, s, g.parents[n])
	line := step(m, &end, func(ordinal uint8, _ move) bool { return ordinal == g.ordinals[n] })
	return end, append(trace, line)
}

// walkRound goes round a cycle of forced moves.
func (g *graph) walkRound(m *model, start state, cycle []edge) (trace []string) {
	n := cycle[len(cycle)-1].to
	for _, e := range cycle {
		s, _ := g.walk(m, start, n)
		skip := slices.Index(g.forcedFrom(n), e)
		n = e.to
		trace = append(trace, step(m, &s, func(_ uint8, mv move) bool {
			if mv.forced {
				skip--
			}
			return mv.forced && skip == -1
		}))
	}
	return trace
}

// step takes the move that pick accepts, and describes it.
func step(m *model, s *state, pick func(uint8, move) bool) (line string) {
	var ordinal uint8
	from := *s
	m.expand(&from, func(mv move, next *state) {
		if pick(ordinal, mv) {
			*s, line = *next, mv.who+": "+mv.what
		}
		ordinal++
	})
	for at, p := range m.places {
		if s.objects[at] != from.objects[at] {
			line += fmt.Sprintf("\n      %s: %s", p, m.describe(from.objects[at], s.objects[at]))
		}
	}
	for _, l := range s.lags {
		if l.count > 0 && from.lagOf(l.process, l.at) == nil {
			line += fmt.Sprintf("\n      syncer %d falls behind on %s", l.process+1, m.places[l.at])
		}
	}
	return line
}

// describe shows an object, and those of its records that have changed.
func (st *store) describe(before, after ref) string {
	if after == 0 {
		return "gone"
	}
	o := st.get(after)
	text := string(o.UID)
	if c := o.claim; c != nil {
		text += fmt.Sprintf(" %s volume=%s", c.Status.Phase, c.Spec.VolumeName)
	} else {
		text += fmt.Sprintf(" %s %s claim=%s", o.volume.Status.Phase, o.volume.Spec.PersistentVolumeReclaimPolicy, o.volume.Spec.ClaimRef.UID)
	}
	if o.terminating() {
		text += " terminating"
	}
	for _, key := range []string{record.AnnRecord, record.AnnDiskRecord, record.AnnLost} {
		if value := o.Annotations[key]; value != "" && (before == 0 || value != st.get(before).Annotations[key]) {
			text += " " + value
		}
	}
	return text
}
