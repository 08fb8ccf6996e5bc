// Package projection lets pods in the lower cluster use an upper volume that is network storage, and not ours. It
// plans a lower claim, and a lower volume with the same source, on the worlds that package volume gathers.
//
// Invariants:
//   - The storage is only borrowed: the lower volume is always Retain, and deleting it or its claim destroys nothing.
//   - A claim for one node is projected into one lower cluster at a time.
//   - Secrets are never copied.
package projection
