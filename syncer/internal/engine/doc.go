// Package engine has what each of the syncer's controllers needs, whatever it controls: a work queue with a lock for
// each key and retries, Events, and calls of the host's hooks. It knows nothing of volumes.
//
// Invariants:
//   - At most one reconcile of a key runs at a time, whether a worker or the host asked for it.
//   - A reconcile that fails is tried again, at growing intervals.
//   - Nothing waits for a hook beyond its deadline, or for an Event at all.
package engine
