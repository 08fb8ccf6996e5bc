// Package syncer serves an upper cluster's PersistentVolumeClaims from a lower cluster.
//
// The upper cluster is where users create claims and pods. The lower cluster, shown upstairs as virtual nodes, has the
// disks. A [Syncer] is a provisioner to the first and an ordinary user to the second: for each upper claim it creates a
// lower claim, then an upper volume that is pinned to the virtual nodes, and the stock binder does the rest. It needs
// no plugin, webhook or custom resource.
//
// # Guarantees
//
//   - Absence is not evidence. A disk is given up only when a live read shows its upper volume Released with policy
//     Delete, or when its claim never had an upper volume and was seen to be deleted or moved. An empty, wrong,
//     restored or unreachable cluster deletes nothing. What is left over is reported as an [Orphan].
//   - Only what is ours is changed. Identity is the UID, and every write carries preconditions.
//   - Retain wins, from either side, and the syncer undoes only a Retain that it set itself.
//   - No silent empty disk. A disk that is gone is reported and never replaced, and a field that cannot be honoured is
//     refused with an Event.
//   - Each field has one writer. Requests, attribute classes and metadata go down; capacity, conditions and warnings
//     come up.
//   - Quiet. A claim costs two writes, or three if the lower class waits for a consumer or Retain has to go down, and no
//     read. Once converged it costs nothing, on a resync or a restart.
//   - The process may die after any write, and two replicas may overlap.
//
// # What is not promised
//
// Whoever can delete a lower claim can destroy its disk, unless the policy is Retain. Retain that is set after the
// claim has gone races with the deletion, as it does in one cluster. Data is never copied between clusters. Two kinds of
// restore cannot be told from a release or a move, and can cost a disk: docs/syncer.md describes them.
package syncer
