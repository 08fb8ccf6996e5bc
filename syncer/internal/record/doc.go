// Package record defines all that the syncer stores in clusters: keys, names, and the JSON records on claims,
// volumes and snapshot contents. It also has the few readings of an API object that every other part shares.
//
// Invariants:
//   - Every release reads all that an earlier one stored. docs/format.md describes the format, and
//     syncer/testdata/format holds objects that were stored in each version of it.
//   - A record names the object that it was written on, so a copy on another object makes nothing ours.
//   - Fields that this release does not know survive its rewrites of a record.
//   - A record that a [Reader] returns is shared. Copy it before changing it.
package record
