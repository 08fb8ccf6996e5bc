// Package assumecache lets a controller read its own writes, and reserve objects, on top of an informer.
//
// A [Cache] is an overlay on the host's informer. Before a write, [Cache.Assume] shows a changed copy to all readers
// and keeps other workers from taking the same object. After a write, [Cache.RecordCreate], [Cache.RecordUpdate] and
// [Cache.RecordDelete] show its result until the informer has caught up. [Cache.Write] does both.
//
// # Guarantees
//
//   - A read, by key or by index, is never older than the informer's store, even inside another handler of that
//     informer, and never older than a recorded write.
//   - Assuming an object that is assumed already, or from a stale copy, is a Conflict. [Cache.AssumeAgain] shares one.
//   - An argument that would make the cache lie is an error: a dry run's answer to a create, an object of another
//     kind, such as a Scale, or a delete with only a name.
//   - A write outside [Options.InScope] does not show.
//   - A late answer never moves an object backwards or brings a deleted one back.
//   - Nothing is evicted for lack of room. What the informer never confirms ends when the version of its store passes
//     the write, or after [Options.TTL].
//   - A relist to lower versions, as after the restore of a server, is followed.
//   - All methods are safe for concurrent use.
//
// # What is not promised
//
// Assumptions exclude the users of one Cache, not other caches or processes: only the server's own version check does
// that. A list is fresh for each object in it, but is not a snapshot of one instant. An informer that lags by more than
// Options.TTL shows its older copy again.
//
// The cache sees no requests, so it cannot recognize the dry run of an update or a delete. Do not record those.
//
// Objects are shared, as a lister's are. Never change one that a Cache returned or was given.
//
// Without numeric resource versions, as on client-go's fake clientset, copies have no order. A write then shows until
// the informer's copy changes to anything but an earlier write of ours, and a stale copy is not recognized as stale.
package assumecache
