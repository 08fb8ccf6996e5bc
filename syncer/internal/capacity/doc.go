// Package capacity tells the upper scheduler how much room the lower cluster has, in one CSIStorageCapacity for each
// waiting class, and hands claims back while that cluster does not answer.
//
// Invariants:
//   - It works before the lower informers have synced, so a start during an outage withdraws the room too.
//   - Nothing is written below, and nothing here decides about a disk.
//   - A pause after a refusal is bounded, and is followed by a time in which no refusal starts another.
//   - Another writer's change is undone only at the next probe, so two replicas that disagree do not spin.
package capacity
