package syncer

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// memory is what this process has witnessed about one upper volume. A restart loses it, so it can only ever add
// evidence or save a request: without it the syncer reads more, and reports as an orphan what it might have deleted.
type memory struct {
	// since is when the claim began to wait for this lower cluster, not counting earlier attempts.
	since time.Time

	// The UIDs of the latest objects that a watch showed being deleted.
	deletedClaim, deletedLowerClaim, deletedDisk types.UID

	// made is the lower claim that this process created, until the upper volume is seen to record it.
	made types.UID

	refusals refusals

	// doubted is the objects whose last write may or may not have been applied.
	doubted objects
	// attempted is the lower claim that such a write was for.
	attempted *cache.ObjectName
	// failures counts the requests that have failed in a row.
	failures uint8
	// handBacks counts the times that the claim was given back to the scheduler.
	handBacks uint8

	sawUnbound   bool // The claim was seen without a volume.
	sawPublished bool // Our upper volume was seen.
	sawOrphaned  bool // The lower claim was seen without its upper volume, which has had no claim since.
	withdrew     bool // We asked for the lower claim to be deleted.
	dropped      bool // And that request succeeded.
	failing      bool // The lower cluster's latest warning says that provisioning has failed.
	forPod       bool // The host has passed a pod that uses the claim.
}

// refusal is an answer that says a request is wrong, rather than unlucky.
type refusal struct {
	// patch is the refused change. Another change for the same purpose is tried at once.
	patch   string
	message string
	since   time.Time
	tries   int
	// retryAt is zero for a write that was accepted and changed nothing, which it is no use to repeat.
	retryAt time.Time
}

// refusals is never changed in place, so a world can share it with the tracker.
type refusals map[action]refusal
