// Package controllerruntime puts Tandem under a controller-runtime manager.
//
// [NewManager] returns a manager whose client reads its own writes. [OwnWrites] keeps a controller from being woken by
// them. [AddGuard] and [AddSyncer] run a finalizer guard and a syncer on the manager's informers.
//
// # Guarantees
//
//   - Each write is sent, and each answer returned, as without this package.
//   - Once a write of the manager's client has succeeded, no read from the manager's cache is older than that write,
//     however long the informer lags. That holds for typed, unstructured and metadata reads, whichever the write used.
//   - Where an answer is lost, or does not say what the informer will hold, the next read that it concerns asks the
//     server, and fails if it cannot. No read waits for a write or for a watch.
//   - A new leader's first reads are no older than its election.
//   - A write shows as the informer will show it: transformed, and only within the cache's namespaces and selectors.
//     A dry run never shows.
//   - If readers were shown an object and the informer passes it without receiving it, the kind's watches get the
//     delete event that they would have had.
//
// # What is not promised
//
// The writes of other clients and processes show when the informer has them, and so do the side effects of a write on
// other objects. So does a request that reaches the server only after it has failed and the server has been asked.
package controllerruntime
