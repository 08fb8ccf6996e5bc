// Package move moves a claim's data from one lower cluster to another. It streams the files through the two API servers,
// between short-lived pods, with the caller's own rights.
//
// The target's syncer makes the new disk, for a staging claim beside the user's. Once the copy is verified, both upper
// volumes are set to Retain, the new one is reserved for the claim's name, and the claim is deleted and created again.
//
// It guarantees that:
//
//   - The old disk is never written to or destroyed. A person gives it up afterwards.
//   - The claim is switched only while the new disk is seen, and a copy is destroyed only while the old disk is.
//   - No pod gets either disk until the copy has been read back and found equal.
//   - Whoever creates the claim in the gap gets the reserved volume, not an empty one.
//   - The process may die at any point. [Mover.Move] then finishes, or [Mover.Abort] undoes.
//   - Two moves of one claim never run at once.
//
// A copy that was interrupted starts over. Snapshots stay behind, and so does whatever knows the claim by its UID.
package move
