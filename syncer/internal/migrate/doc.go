// Package migrate has the calls that take over a pair of clusters, let go of it or tear it down, all at once. They
// list the clusters live, and so work with or without a running controller. It also tells, from the records, whether
// two clusters belong together.
//
// Invariants:
//   - A call may die after any write, and can be repeated.
//   - One volume's failure does not stop the others.
//   - A dry run writes nothing.
package migrate
