// Package cluster is the syncer's access to one cluster: cached reads, live reads and writes, for each kind that it
// uses. It takes one informer for each kind, and does not care who made or runs them.
//
// Invariants:
//   - A cached read is never older than an answer that this process got, so a stale informer causes no second write.
//   - A patch or a delete applies to the very version that it was planned on, or fails with a conflict.
//   - Every request has a deadline, and is counted.
//   - Cached objects are shared with the host. Never change one.
package cluster
