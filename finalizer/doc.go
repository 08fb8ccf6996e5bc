// Package finalizer holds an object until nothing refers to it and its cleanup has run.
//
// A [Guard] makes one decision for one object: protect it while it lives; once it is deleted, wait for its blockers,
// run its cleanups in order, then release it. Call [Guard.Reconcile] from your own reconcile, or let a [Controller]
// call it. [References] is the blocker for objects that other objects refer to.
//
// The package guarantees:
//
//   - A cache may say "blocked", but only a live read says "free". Any error or panic holds the finalizer.
//   - Being blocked is an outcome, not an error. It costs no request, and one Event until its cause changes.
//     While referrers keep changing, Events come ever further apart.
//   - Protecting takes one write and releasing takes one. Each is a patch of the finalizers alone that carries the
//     object's UID and version, so it cannot undo another writer's change, hit a namesake or create an object.
//   - The patch functions of this package remove no other controller's finalizer, even one that a transform hides.
//   - The server's answer is the truth. A write that a webhook undid is an error, and is tried again.
//   - The selector decides what gets the finalizer, never what is released.
//   - A terminating object without the finalizer gets no write and no cleanup.
//   - A guard never runs two cleanups of one object at once.
//   - Shutting down strips nothing. [Guard.Sweep] is for uninstalling.
//
// It does not promise that a cleanup runs only once. Nor can a finalizer stop a referrer that is made while its
// target is being released: see [CheckTarget]. And the server carries out a delete that it had begun before the
// finalizer was added, although the guard is told that the object is protected.
package finalizer
