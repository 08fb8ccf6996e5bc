// Package controllerruntime puts Tandem under a controller-runtime manager.
//
// [NewManager] returns a manager whose client reads its own writes. [OwnWrites] keeps a controller from being woken by
// them. [AddGuard] and [AddSyncer] run a finalizer guard and a syncer on the manager's informers.
//
// The client and the cache are controller-runtime's own. This package sits beneath them: it reads the server's answer
// to each write from the client's HTTP transport, and lays it over the stores of the cache's informers. So every verb
// and every form of object is covered, and reads copy, select and fail exactly as they do without it.
//
// # Guarantees
//
//   - Once a write of the manager's client has succeeded, no read from the manager's cache is older than that write.
//     That holds for typed, unstructured and metadata reads, whichever of them the write used.
//   - A read never waits for a write or for a watch to catch up.
//   - A write shows as the informer will show it: transformed, and only within the cache's namespaces and selectors.
//     A dry run never shows.
//   - A create with a generated name whose answer is lost makes no second object when it is tried again.
//   - If a created object is gone before the informer has shown it, the kind's watches get a delete event for it.
//
// # What is not promised
//
// The writes of other clients and processes show when the informer has them, and so do the side effects of a write on
// other objects. Nothing is remembered across a restart. An informer that lags by more than five minutes shows its
// older copy again.
package controllerruntime
