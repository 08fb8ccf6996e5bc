// Package versioncache keeps a controller from being woken by its own writes, without hiding anyone else's.
//
// Make one [Cache] for each kind that a controller writes. Wrap the API calls in [Cache.Create], [Cache.Update],
// [Cache.UpdateUnconditionally] and [Cache.Delete], and pass the kind's events through [Cache.Handler], or through
// [Cache.AllowCreate], [Cache.AllowUpdate] and [Cache.AllowDelete] where a predicate is wanted.
//
// # Guarantees
//
//   - When in doubt, an event is delivered. An update is skipped only if it is exactly the step, from version to
//     version, of a successful write with a version precondition. An add is skipped only at the UID and version that
//     our create returned, and a deletion only if our write removed that UID at once.
//   - Resyncs, tombstones, the initial list and the events of a write that failed or panicked are never skipped.
//   - An event may arrive before the answer to its write. A wrapped handler then holds back that object's events, in
//     order, until the write returns, and goes on with all other objects. A predicate waits [Options.MaxWait] at most.
//   - Writes to one object take turns. Waiting for a turn honours the context.
//   - Memory follows the locks held and the writes whose events are still to come, not the objects ever seen.
//   - A Cache starts no goroutine and keeps no timer between calls, so there is nothing to run or close.
//
// # Limits
//
//   - The cache cannot see requests. It trusts that the call inside Update carries the base's version, and the call
//     inside Delete the object's UID, and that neither is a dry run. Any other change belongs in
//     UpdateUnconditionally.
//   - A write is skipped once. Of several handlers that share a Cache, the first to see the event skips it and the
//     others receive it. Controllers must not share a Cache, since one's write is foreign to the other.
//   - Objects without versions and UIDs, as client-go's fake clientset makes them, have all their events delivered.
//   - Locks work within one process and are not reentrant.
package versioncache
