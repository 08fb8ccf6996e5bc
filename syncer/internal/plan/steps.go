package plan

import "github.com/tandem/tandem/syncer/internal/record"

// Objects is a set of kinds of object, each in one of the two clusters.
type Objects uint16

// The members of Objects, in the order of live reads. The upper objects come last, so that they are the freshest: they
// decide whether data is destroyed.
const (
	TheLowerContent Objects = 1 << iota // An alias counts as one.
	TheLowerSnapshot
	TheLowerClaim
	TheLowerVolume
	TheUpperClaim
	TheUpperVolume
	TheUpperContent
	TheUpperSnapshot
	TheLowerNamespace
	TheLowerClass
	TheUpperClass

	bothUpper       = TheUpperClaim | TheUpperVolume
	bothLower       = TheLowerClaim | TheLowerVolume
	allButVolume    = TheUpperClaim | bothLower
	lowerSnapshots  = TheLowerContent | TheLowerSnapshot
	snapshotObjects = lowerSnapshots | TheUpperContent
	// andRestores adds what may still need a snapshot's data: unfilled claims, and the upper snapshots.
	andRestores = snapshotObjects | TheLowerClaim | TheUpperClaim | TheUpperSnapshot
)

// Step is something that the syncer can do, in one request.
type Step uint8

// The steps. Each needs a row in rules.
const (
	NoStep Step = iota

	CreateNamespace
	CreateLowerClaim
	CreateLowerClone   // It is filled from whichever claim has its source's name, and that may be a stranger's by now.
	RecreateLowerClaim // The caches may not show an earlier lower claim, or that the upper claim has been served.
	SendMetadata
	SendRequest
	SendAttributeClass
	DestroyLowerClaim // Delete it, and its disk with it.
	DeleteLowerClaim  // Delete it. Its disk, if it has one, stays.
	LetDiskGo         // Take our finalizer off it. Its disk goes with it.
	LetLowerClaimGo   // Take our finalizer off it. Its disk, if it has one, stays.
	LetDuplicateGo    // Take our finalizer off a claim that it was copied to.

	RecordFirstHolder // The upper volume is the first that was made for the lower claim.
	RecordHolder
	RemoveHolder
	ProtectLowerClaim
	RelabelLowerClaim

	PublishOffer // Create the upper volume for an offered claim.
	AcceptOffer  // Record an offered claim on an upper volume that is lost or retired.
	MarkOffered

	RetainDisk
	KeepDisk // Retain, because the lower claim is about to go.
	RestoreDiskPolicy
	ReserveDisk
	RecordDiskHolder
	RemoveDiskHolder

	CreateUpperVolume
	CreateFilledVolume  // The cache may not show that the source was replaced before the disk was filled from it.
	RecreateUpperVolume // The caches may not show an earlier upper volume, or that the lower claim has gone.
	UpdateUpperVolume
	RecordDiskFate // The disk is lost, is found again, or was never made.
	RepairClaimRef
	RemarkUpperVolume
	ProtectUpperVolume
	DeleteUpperVolume
	UnprotectUpperVolume

	UpdateStatus
	HandBack
	Settle

	LockClaim
	CreateProjection
	DeleteProjectedClaim
	DeleteProjection

	// The rest are package snapshot's.
	MarkContent
	TakeSnapshot
	RetainNewContent // The first write to a lower content, which retains it and records its first holder.
	RetainContent    // Retain the lower content or the alias, or record a holder.
	ReportStatus
	ReportLoss
	CreateAlias
	BindAlias
	AllowModeChange
	DeleteLowerSnapshot
	AbandonAlias
	DeleteAlias
	RemoveContentHolder
	RestoreContentPolicy
	DestroyContent
	LetContentGo
	LetUnmarkedContentGo
	stepCount
)

const (
	create, patch, remove     = record.Create, record.Patch, record.Delete
	patchStatus, patchAndWake = record.PatchStatus, record.PatchAndWake
)

// Rule says how a step is carried out.
type Rule struct {
	// Text completes "cannot ..." in an Event.
	Text string
	Verb record.Verb
	// Object is what the step writes to.
	Object Objects
	// Reads must have been read live, since the last write, for the step to be taken.
	Reads Objects
	// OrSeenDeleted is those of Reads for which it will do that a watch showed the object being deleted.
	OrSeenDeleted Objects
}

// rules is the one place that says which live reads a step needs. A write also carries its own object's UID and
// version, so that object needs no read for the write's sake.
var rules = [stepCount]Rule{
	NoStep:          {Text: "rest"},
	CreateNamespace: {"create the lower namespace", record.Ensure, TheLowerNamespace, 0, 0},

	CreateLowerClaim:   {"create the lower claim", create, TheLowerClaim, TheUpperSnapshot, 0},
	CreateLowerClone:   {"create the lower claim", create, TheLowerClaim, TheLowerClaim, 0},
	RecreateLowerClaim: {"create the lower claim", create, TheLowerClaim, bothUpper | TheLowerClaim | TheUpperSnapshot, 0},
	SendMetadata:       {"update the lower claim's labels and annotations", patch, TheLowerClaim, 0, 0},
	SendRequest:        {"resize the lower claim", patch, TheLowerClaim, 0, 0},
	SendAttributeClass: {"change the lower claim's attribute class", patch, TheLowerClaim, 0, 0},
	DestroyLowerClaim:  {"delete the lower claim", remove, TheLowerClaim, bothUpper, TheUpperClaim},
	DeleteLowerClaim:   {"delete the lower claim", remove, TheLowerClaim, bothUpper | bothLower, TheUpperClaim},
	LetDiskGo:          {"remove the lower claim's finalizer", patchAndWake, TheLowerClaim, bothUpper, TheUpperClaim},
	LetLowerClaimGo:    {"remove the lower claim's finalizer", patchAndWake, TheLowerClaim, bothUpper | bothLower, TheUpperClaim},
	LetDuplicateGo:     {"remove a copied finalizer", patchAndWake, TheLowerClaim, 0, 0},

	RecordFirstHolder: {"record the lower claim's holder", patch, TheLowerClaim, 0, 0},
	RecordHolder:      {"record the lower claim's holder", patch, TheLowerClaim, bothUpper, 0},
	RemoveHolder:      {"take a holder off the lower claim", patch, TheLowerClaim, bothUpper, TheUpperClaim},
	ProtectLowerClaim: {"add the lower claim's finalizer", patch, TheLowerClaim, 0, 0},
	RelabelLowerClaim: {"label the lower claim again", patchAndWake, TheLowerClaim, 0, 0},

	PublishOffer: {"create the upper volume", create, TheUpperVolume, bothUpper | bothLower, 0},
	AcceptOffer:  {"record the offered claim on the upper volume", patchAndWake, TheUpperVolume, bothUpper | bothLower, 0},
	MarkOffered:  {"mark the offered claim", patchAndWake, TheLowerClaim, bothUpper, 0},

	RetainDisk:        {"retain the lower volume", patch, TheLowerVolume, 0, 0},
	KeepDisk:          {"retain the lower volume", patch, TheLowerVolume, bothUpper, TheUpperClaim},
	RestoreDiskPolicy: {"restore the lower volume's reclaim policy", patch, TheLowerVolume, bothUpper | TheLowerClaim, TheUpperClaim},
	ReserveDisk:       {"bind the lower volume again", patch, TheLowerVolume, bothLower, 0},
	RecordDiskHolder:  {"record the lower volume's holder", patch, TheLowerVolume, bothUpper, 0},
	RemoveDiskHolder:  {"take a holder off the lower volume", patch, TheLowerVolume, bothUpper | TheLowerClaim, TheUpperClaim},

	CreateUpperVolume:    {"create the upper volume", create, TheUpperVolume, 0, 0},
	CreateFilledVolume:   {"create the upper volume", create, TheUpperVolume, TheLowerClaim, 0},
	RecreateUpperVolume:  {"create the upper volume", create, TheUpperVolume, bothUpper | TheLowerClaim, 0},
	UpdateUpperVolume:    {"update the upper volume", patch, TheUpperVolume, 0, 0},
	RecordDiskFate:       {"update the upper volume", patchAndWake, TheUpperVolume, bothLower, 0},
	RepairClaimRef:       {"update the upper volume", patch, TheUpperVolume, TheUpperClaim, 0},
	RemarkUpperVolume:    {"mark the upper volume again", patch, TheUpperVolume, TheLowerClaim, 0},
	ProtectUpperVolume:   {"update the upper volume's finalizer", patch, TheUpperVolume, 0, 0},
	DeleteUpperVolume:    {"delete the upper volume", remove, TheUpperVolume, allButVolume, allButVolume},
	UnprotectUpperVolume: {"update the upper volume's finalizer", patchAndWake, TheUpperVolume, allButVolume, allButVolume},

	UpdateStatus: {"update the upper claim's status", patchStatus, TheUpperClaim, 0, 0},
	HandBack:     {"hand the upper claim back", patch, TheUpperClaim, TheLowerClaim, 0},
	Settle:       {"take the upper claim for this syncer", patch, TheUpperClaim, 0, 0},

	LockClaim:            {"mark the upper claim as projected", patch, TheUpperClaim, 0, 0},
	CreateProjection:     {"create the lower volume", create, TheLowerVolume, TheLowerClaim, 0},
	DeleteProjectedClaim: {"delete the lower claim", remove, TheLowerClaim, bothUpper | TheLowerVolume, 0},
	DeleteProjection:     {"delete the lower volume", remove, TheLowerVolume, TheLowerClaim, 0},

	MarkContent:  {"mark the upper content", patch, TheUpperContent, 0, 0},
	TakeSnapshot: {"create the lower snapshot", create, TheLowerSnapshot, TheUpperContent, 0},
	// The sidecar writes to a content each time that it polls the driver, so a cached version would often be too old.
	RetainNewContent:     {"retain the lower content", patchAndWake, TheLowerContent, TheLowerContent, 0},
	RetainContent:        {"retain the lower content", patchAndWake, TheLowerContent, TheUpperContent, 0},
	ReportStatus:         {"update the upper content's status", patchStatus, TheUpperContent, 0, 0},
	ReportLoss:           {"update the upper content's status", patchStatus, TheUpperContent, TheLowerContent, 0},
	CreateAlias:          {"create a second lower content", create, TheLowerContent, andRestores, 0},
	BindAlias:            {"create the lower snapshot", create, TheLowerSnapshot, TheLowerContent, 0},
	AllowModeChange:      {"pass the consent to another volume mode down", patchAndWake, TheLowerContent, TheUpperContent, 0},
	DeleteLowerSnapshot:  {"delete the lower snapshot", remove, TheLowerSnapshot, andRestores, 0},
	AbandonAlias:         {"annotate the second lower content", patchAndWake, TheLowerContent, TheLowerSnapshot | TheUpperClaim, 0},
	DeleteAlias:          {"delete the second lower content", remove, TheLowerContent, TheLowerSnapshot | TheUpperClaim, 0},
	RemoveContentHolder:  {"take a holder off the lower content", patchAndWake, TheLowerContent, andRestores, 0},
	RestoreContentPolicy: {"restore the lower content's deletion policy", patchAndWake, TheLowerContent, andRestores, 0},
	DestroyContent:       {"delete the lower content", remove, TheLowerContent, andRestores, 0},
	LetContentGo:         {"remove the upper content's finalizers", patchAndWake, TheUpperContent, lowerSnapshots | TheUpperSnapshot, 0},
	LetUnmarkedContentGo: {"remove the upper content's finalizers", patchAndWake, TheUpperContent, 0, 0},
}

// Rule returns the step's row of the table.
func (s Step) Rule() Rule { return rules[s] }

func (s Step) String() string { return rules[s].Text }

// Creates reports whether the step creates that object.
func (s Step) Creates(object Objects) bool {
	return rules[s].Verb == create && rules[s].Object == object
}
