// Package volume is the controller that serves claims. Its handlers turn events into names of upper volumes. For each
// name a pass gathers a world, asks the plan for a step, carries it out, and plans again from the server's answer.
//
// Invariants:
//   - The unit of work is the name of an upper volume, which need not exist. No two passes ever handle one disk.
//   - Nothing is decided here, and no step is carried out without the live reads that the plan's table lists for it.
//   - A live read vouches for one write only.
//   - After a write whose outcome is unknown, its object is read live before anything else is decided.
package volume
