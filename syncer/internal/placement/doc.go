// Package placement sees to it that a pod's new disks are made in one lower cluster, where the pod can run. It shows the
// upper scheduler how much room there is, steers claims to their sources, hands claims back, and creates placeholders: lower
// pods that never run, for which the lower scheduler has disks made before their upper claims are Bound.
//
// Invariants:
//   - It is the only part that writes or removes selected-node, in either cluster. It never deletes a claim or a disk.
//   - A pod's new claims go back to the scheduler together, and only while none of them has a disk or is getting one.
//   - Which placeholders should exist follows from the objects alone, so one that a crash left behind is deleted.
//   - Pods are watched only while a claim needs that.
//   - Capacity is published before the lower informers have synced, so a start during an outage withdraws the room too.
package placement
