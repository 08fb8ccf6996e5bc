package search

import (
	"math"
	"slices"
)

// loop returns a cycle of forced moves that has a write in it, or that no forced move leaves. Without one, every run
// comes to rest once people and faults leave it alone. Other cycles last only while a controller or an informer is late.
//
// It finds the strongly connected components, by Tarjan's algorithm.
func (g *graph) loop() (cycle []edge) {
	const finished = math.MaxUint32
	var stack []uint32
	// low is zero for a state that has not been seen. While a state is on the stack, it is the lowest position there,
	// counted from one, that the state is known to reach.
	low := make([]uint32, len(g.parents))
	var visit func(n uint32)
	visit = func(n uint32) {
		stack = append(stack, n)
		position := uint32(len(stack))
		low[n] = position
		for _, e := range g.forcedFrom(n) {
			if low[e.to] == 0 {
				visit(e.to)
			}
			low[n] = min(low[n], low[e.to])
		}
		if low[n] < position {
			return
		}
		component := stack[position-1:]
		if cycle == nil {
			cycle = g.loopIn(component, func(e edge) bool { return low[e.to] != finished })
		}
		for _, member := range component {
			low[member] = finished
		}
		stack = stack[:position-1]
	}
	for n := range low {
		if low[n] == 0 && cycle == nil {
			visit(uint32(n))
		}
	}
	return cycle
}

func (g *graph) loopIn(component []uint32, inside func(edge) bool) []edge {
	var leaves bool
	for _, n := range component {
		for _, e := range g.forcedFrom(n) {
			if inside(e) && e.writes {
				return g.cycleThrough(n, e, inside)
			}
			leaves = leaves || !inside(e)
		}
	}
	if moves := g.forcedFrom(component[0]); !leaves && len(moves) > 0 {
		return g.cycleThrough(component[0], moves[0], inside)
	}
	return nil
}

// cycleThrough returns a shortest cycle that begins with a move from a state.
func (g *graph) cycleThrough(from uint32, first edge, inside func(edge) bool) []edge {
	seen := map[uint32]bool{first.to: true}
	for paths := [][]edge{{first}}; ; paths = paths[1:] {
		end := paths[0][len(paths[0])-1].to
		if end == from {
			return paths[0]
		}
		for _, e := range g.forcedFrom(end) {
			if inside(e) && !seen[e.to] {
				seen[e.to], paths = true, append(paths, append(slices.Clip(paths[0]), e))
			}
		}
	}
}
