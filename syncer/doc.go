// Package syncer serves an upper cluster's PersistentVolumeClaims from a lower cluster.
//
// The upper cluster is where users create claims and pods. The lower cluster, shown upstairs as virtual nodes, has the
// disks. A [Syncer] is a provisioner to the first and an ordinary user to the second: for each upper claim it creates a
// lower claim, then an upper volume that is pinned to the virtual nodes, and the stock binder does the rest. It needs
// no plugin, webhook or custom resource.
//
// # Guarantees
//
//   - A disk is destroyed only on stored proof. The lower claim names its holder, an upper volume, by UID. The disk goes
//     when a live read shows that very volume Released with policy Delete, and no other upper cluster holds it. It also
//     goes if the host asks outright, with Options.DeleteOrphansAfter or DropHolderOptions.Destroy.
//   - Absence is not evidence. An empty, wrong, swapped, copied, restored or unreachable cluster destroys nothing. What
//     is left over is reported as an [Orphan].
//   - A lower claim that somebody else deletes keeps its disk, and is made again.
//   - A claim with a data source is Bound only once it is filled. A disk that exists is never taken back from its claim.
//   - Only what is ours is changed. Identity is the UID, and every write carries preconditions.
//   - Retain wins, from either side and through a chain of clusters. The syncer undoes only a Retain that it set.
//   - No silent empty disk. A disk that is gone is reported and never replaced, and a field that cannot be honoured is
//     refused with an Event. [OfferAnnotation] brings an existing or restored disk in.
//   - Each field has one writer. Requests, attribute classes and metadata go down; capacity, conditions and warnings
//     come up.
//   - Quiet. A claim costs three writes and no read, one more each if its class is Immediate or Retain has to go down,
//     and two more if the lower class waits for a consumer. Once converged it costs nothing, on a resync or a restart.
//   - Snapshots are held to the same rules as disks.
//   - The process may die after any write, and two replicas may overlap.
//
// # What is not promised
//
// A Syncer never copies data between clusters: package move does that. docs/syncer.md lists the few ways to lose data that
// one cluster cannot prevent either, such as removing our finalizer.
package syncer
