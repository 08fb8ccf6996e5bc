package search

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
)

// result is what a search found.
type result struct {
	states, moves, depth, plans int
	// broken is the first promise that was found broken, and trace a shortest run that breaks it.
	broken promise
	trace  []string
}

func (r result) counterexample() string {
	return fmt.Sprintf("%d steps break the promise that %s:\n%s", len(r.trace), r.broken, strings.Join(r.trace, "\n"))
}

// graph is the states that have been reached, numbered in that order.
type graph struct {
	// A state is known by its budget and a 64-bit hash of the rest. latest leads to the last state with a hash, and
	// earlier from each state to the one before it, or to itself.
	seed    maphash.Seed
	latest  map[uint64]uint32
	earlier []uint32
	budgets []budget
	// parents[n] is the state from which n was first reached, by the move numbered ordinals[n].
	parents  []uint32
	ordinals []uint8
	// forced[offsets[n]:offsets[n+1]] are the forced moves of n.
	offsets []uint32
	forced  []edge
}

type edge struct {
	to uint32
	// writes is set for a write by a move that no stale cache can be blamed for.
	writes bool
}

func (g *graph) forcedFrom(n uint32) []edge { return g.forced[g.offsets[n]:g.offsets[n+1]] }

// number gives a state its number. One that differs from a known state only in having less budget left can do
// nothing that the other cannot, and counts as that one.
func (g *graph) number(s *state) (_ uint32, known bool) {
	left := s.left
	s.left = budget{}
	hash := maphash.Comparable(g.seed, *s)
	s.left = left

	fresh := uint32(len(g.budgets))
	last, found := g.latest[hash]
	if !found {
		last = fresh
	}
	for n := last; found; n, found = g.earlier[n], g.earlier[n] != n {
		if g.budgets[n].covers(&left) {
			return n, true
		}
	}
	g.latest[hash], g.earlier, g.budgets = fresh, append(g.earlier, last), append(g.budgets, left)
	return fresh, false
}

// explore visits every state of a scenario, breadth first, until one breaks a promise.
func explore(sc scenario) result {
	m := newModel(sc)
	start := m.start()
	g := &graph{seed: maphash.MakeSeed(), latest: map[uint64]uint32{}, parents: []uint32{0}, ordinals: []uint8{0}, offsets: []uint32{0}}
	g.number(&start)

	var r result
	finish := func(broken promise, at uint32) result {
		if r.states, r.plans, r.broken = len(g.parents), len(m.plans), broken; broken != 0 {
			_, r.trace = g.walk(m, start, at)
		}
		return r
	}
	var current uint32
	var ordinal uint8 // A state has a few dozen moves at most.
	var following []state
	visit := func(mv move, s *state) {
		n, known := g.number(s)
		if !known {
			g.parents, g.ordinals = append(g.parents, current), append(g.ordinals, ordinal)
			following = append(following, *s)
		}
		if mv.forced {
			g.forced = append(g.forced, edge{n, s.objects != m.from.objects && m.from.lags == [maxLags]lag{}})
		}
		ordinal++
		r.moves++
	}
	for level := []state{start}; len(level) > 0; level, following = following, level[:0] {
		for i := range level {
			s := &level[i]
			if s.ledger.broken != 0 {
				return finish(s.ledger.broken, current)
			}
			ordinal = 0
			m.expand(s, visit)
			if len(g.forced) == int(g.offsets[current]) {
				if broken := m.checkAtRest(s); broken != 0 {
					return finish(broken, current)
				}
			}
			g.offsets = append(g.offsets, uint32(len(g.forced)))
			current++
		}
		r.depth++
	}
	if cycle := g.loop(); cycle != nil {
		finish(goesQuiet, cycle[len(cycle)-1].to)
		r.trace = slices.Concat(r.trace, []string{"and then, for ever:"}, g.walkRound(m, start, cycle))
		return r
	}
	return finish(0, 0)
}
