// Package snapshot plays the CSI driver's part for the VolumeSnapshots of served claims.
//
// The data belongs to one lower VolumeSnapshotContent, which the upper handle names. Each holder also has a
// lower snapshot of its own, in its mapped namespace, for claims to be restored from. That is the one which took the
// snapshot, or else is bound to an alias: a second lower content, with the same driver's handle.
//
// Invariants:
//   - The lower content says Retain from before the upper one is ready. A finalizer would not protect it, because the
//     snapshot controller deletes a content as soon as its snapshot is deleted. An alias always says Retain.
//   - The lower content names its holders: the upper contents that need the data. It is destroyed only when a live read shows
//     a content deleted with policy Delete, no other holder is left, and the Retain is ours.
//   - The stock programs replace a content's annotations with those in their caches. A label has the record's digest, and
//     if a record that was overwritten cannot be written again exactly, the Retain is final.
//   - A claim is restored only from a lower snapshot that is bound to the data, whatever its name and marks say.
//   - A deleted content keeps its lower snapshot and its hold on the data while a live list shows an unfilled lower claim
//     that names that snapshot, or an upper volume has yet to be filled from it.
//   - A snapshot is taken once, by the very content that asked for it, and of the very disk that its volume records.
//   - The plan is pure, and the process may die after any write.
package snapshot
