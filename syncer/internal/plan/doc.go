// Package plan decides the next step for one upper volume, from its objects. [Next] names the volume's [Phase], and decides
// within it. Each phase has a file phase_*.go. Those call the shared files, and never each other.
//
// Invariants:
//   - It is pure: it has no client, lister or clock, and never changes its [World].
//   - A step is one request. The process may die after any of them, and the plan goes on safely with no [Memory].
//   - A disk that may have data is given up only on stored proof, which is [World.IsHolder], or because the host asked.
//   - A world may come from stale caches. Package loop takes a step only after the live reads that steps.go lists for it.
package plan
