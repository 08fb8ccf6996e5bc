// Package placeholder has the lower scheduler place a pod's new disks before the upper claims are Bound, by giving it
// a pod that stands for the upper one.
//
// Invariants:
//   - A placeholder exists only while an upper pod that waits for the scheduler has all its new claims here, and one
//     of them lacks its disk. That follows from the objects alone, so one that a crash left behind is deleted.
//   - No upper volume is made while a placeholder names its lower claim, or another new disk of the pod is missing.
//   - A pod's new claims go back to the scheduler together.
//   - A placeholder has no token and mounts nothing. Nothing here deletes a claim or decides about a disk.
package placeholder
