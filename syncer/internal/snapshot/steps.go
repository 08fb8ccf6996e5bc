package snapshot

import (
	"fmt"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// objects is a set of what a decision can rest on.
type objects uint8

const (
	theLowerContent objects = 1 << iota
	theLowerSnapshots
	theUpperContent
	theRestores // The unfilled lower claims that name a lower snapshot.

	theLowerObjects = theLowerContent | theLowerSnapshots // An alias counts as a lower content.
)

// step is one request.
type step uint8

const (
	noStep step = iota
	markUpper
	takeSnapshot
	secureNew // The first write to a lower content, which retains it and records its first holder.
	secure    // Retain the lower content or the alias, or record a holder.
	reportStatus
	reportLoss
	createNamespace
	createAlias
	bindAlias
	deleteLowerSnapshot
	abandonAlias
	deleteAlias
	removeHolder
	undoRetain
	destroy
	letUpperGo
	letUnmarkedGo

	stepCount
)

type rule struct {
	// text completes "cannot ..." in an Event.
	text   string
	verb   plan.Verb
	object objects
	// reads must have been read live, since the last write, for the step to be taken.
	reads objects
}

// rules is the one place that says which live reads a step needs. A write also carries its own object's UID and version.
var rules = [stepCount]rule{
	markUpper:    {"mark the upper content", plan.Patch, theUpperContent, 0},
	takeSnapshot: {"create the lower snapshot", plan.Create, theLowerSnapshots, theUpperContent},
	// The sidecar writes to a content each time that it polls the driver, so a cached version would often be too old.
	secureNew:           {"retain the lower content", plan.PatchAndWake, theLowerContent, theLowerContent},
	secure:              {"retain the lower content", plan.PatchAndWake, theLowerContent, theUpperContent},
	reportStatus:        {"update the upper content's status", plan.PatchStatus, theUpperContent, 0},
	reportLoss:          {"update the upper content's status", plan.PatchStatus, theUpperContent, theLowerContent},
	createNamespace:     {"create the lower namespace", plan.Create, 0, 0},
	createAlias:         {"create a second lower content", plan.Create, theLowerContent, theLowerObjects | theUpperContent | theRestores},
	bindAlias:           {"create the lower snapshot", plan.Create, theLowerSnapshots, theLowerContent},
	deleteLowerSnapshot: {"delete the lower snapshot", plan.Delete, theLowerSnapshots, theLowerObjects | theUpperContent | theRestores},
	abandonAlias:        {"annotate the second lower content", plan.PatchAndWake, theLowerContent, theLowerSnapshots},
	deleteAlias:         {"delete the second lower content", plan.Delete, theLowerContent, theLowerSnapshots},
	removeHolder:        {"take a holder off the lower content", plan.PatchAndWake, theLowerContent, theLowerObjects | theUpperContent | theRestores},
	undoRetain:          {"restore the lower content's deletion policy", plan.PatchAndWake, theLowerContent, theLowerObjects | theUpperContent | theRestores},
	destroy:             {"delete the lower content", plan.Delete, theLowerContent, theLowerObjects | theUpperContent},
	letUpperGo:          {"remove the upper content's finalizers", plan.PatchAndWake, theUpperContent, theLowerObjects},
	letUnmarkedGo:       {"remove the upper content's finalizers", plan.PatchAndWake, theUpperContent, 0},
}

// State is where an upper content stands.
type State uint8

// The states.
const (
	NotOurs State = iota
	Pending
	Ready
	Failed
	Lost
	Releasing
	StateCount
)

// The reasons of the Events that only snapshots have.
const (
	reasonFailed   = "SnapshotFailed"
	reasonLost     = "SnapshotLost"
	reasonRetained = "SnapshotRetained"
)

// decision is the next step, or the reason why there is none.
type decision struct {
	step step
	// One of these is the object to create or delete, or the one that patch applies to.
	content  *content
	snapshot *volumeSnapshot
	patch    string

	state  State
	notice plan.Notice
}

func (d decision) in(s State) decision {
	d.state = s
	return d
}

func (d decision) say(eventType, reason, format string, args ...any) decision {
	d.notice = plan.Notice{Type: eventType, Reason: reason, Message: fmt.Sprintf(format, args...)}
	return d
}

// patch is the step that makes a change to a content, or no step if that changes nothing.
func patch(do step, c *content, change func(*content)) decision {
	if diff := record.Diff(c, change); diff != "" {
		return decision{step: do, content: c, patch: diff}
	}
	return decision{}
}
