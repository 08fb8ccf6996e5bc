// Package plan decides the next step for one upper volume, from its objects. [Next] first names the volume's [Phase],
// and then decides within that phase.
//
// Invariants:
//   - It is pure: it has no client, lister or clock, and never changes its [World].
//   - A step is one request. The process may die after any of them, and the plan goes on safely with no [Memory].
//   - A disk that may hold data is given up only on stored proof, which is [World.Holds], or because the host asked.
//   - A step is returned only once the objects that steps.go lists for it have been read live. Until then the step is
//     [ReadLive], and the plan is made again from the answers.
package plan
