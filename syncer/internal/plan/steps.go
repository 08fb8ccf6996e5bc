package plan

import "github.com/tandem/tandem/syncer/internal/record"

// Objects is a set of the four objects that make up a served claim.
type Objects uint8

// The members of Objects.
const (
	TheUpperClaim Objects = 1 << iota
	TheUpperVolume
	TheLowerClaim
	TheLowerVolume

	bothUpper = TheUpperClaim | TheUpperVolume
	bothLower = TheLowerClaim | TheLowerVolume
)

// Step is something that the syncer can do. Each is one request, but for ReadLive, which is one for each object.
type Step uint8

// The steps. Each needs a row in rules.
const (
	NoStep Step = iota
	ReadLive

	CreateNamespace
	CreateLowerClaim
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

	stepCount
)

// Verb is the kind of request that a step makes.
type Verb = record.Verb

// The verbs.
const (
	Create       = record.Create
	Patch        = record.Patch
	PatchStatus  = record.PatchStatus
	PatchAndWake = record.PatchAndWake
	Delete       = record.Delete
)

// Rule says how a step is carried out.
type Rule struct {
	// Text completes "cannot ..." in an Event.
	Text string
	Verb Verb
	// Object is what the step writes to. It is zero for the lower namespace.
	Object Objects
	// Reads must have been read live, since the last write, for the step to be taken.
	Reads Objects
	// OrSeenDeleted is those of Reads for which it will do that a watch showed the object being deleted.
	OrSeenDeleted Objects
}

// rules is the one place that says which live reads a step needs. A write also carries its own object's UID and
// version, so that object needs no read for the write's sake.
var rules = [stepCount]Rule{
	NoStep:   {Text: "rest"},
	ReadLive: {Text: "read live"},

	CreateNamespace:    {"create the lower namespace", Create, 0, 0, 0},
	CreateLowerClaim:   {"create the lower claim", Create, TheLowerClaim, 0, 0},
	RecreateLowerClaim: {"create the lower claim", Create, TheLowerClaim, bothUpper | TheLowerClaim, 0},
	SendMetadata:       {"update the lower claim's labels and annotations", Patch, TheLowerClaim, 0, 0},
	SendRequest:        {"resize the lower claim", Patch, TheLowerClaim, 0, 0},
	SendAttributeClass: {"change the lower claim's attribute class", Patch, TheLowerClaim, 0, 0},
	DestroyLowerClaim:  {"delete the lower claim", Delete, TheLowerClaim, bothUpper, TheUpperClaim},
	DeleteLowerClaim:   {"delete the lower claim", Delete, TheLowerClaim, bothUpper | bothLower, TheUpperClaim},
	LetDiskGo:          {"remove the lower claim's finalizer", PatchAndWake, TheLowerClaim, bothUpper, TheUpperClaim},
	LetLowerClaimGo:    {"remove the lower claim's finalizer", PatchAndWake, TheLowerClaim, bothUpper | bothLower, TheUpperClaim},
	LetDuplicateGo:     {"remove a copied finalizer", PatchAndWake, TheLowerClaim, 0, 0},

	RecordFirstHolder: {"record the lower claim's holder", Patch, TheLowerClaim, 0, 0},
	RecordHolder:      {"record the lower claim's holder", Patch, TheLowerClaim, bothUpper, 0},
	RemoveHolder:      {"take a holder off the lower claim", Patch, TheLowerClaim, bothUpper, TheUpperClaim},
	ProtectLowerClaim: {"add the lower claim's finalizer", Patch, TheLowerClaim, 0, 0},
	RelabelLowerClaim: {"label the lower claim again", PatchAndWake, TheLowerClaim, 0, 0},

	PublishOffer: {"create the upper volume", Create, TheUpperVolume, bothUpper | bothLower, 0},
	AcceptOffer:  {"record the offered claim on the upper volume", PatchAndWake, TheUpperVolume, bothUpper | bothLower, 0},
	MarkOffered:  {"mark the offered claim", PatchAndWake, TheLowerClaim, bothUpper, 0},

	RetainDisk:        {"retain the lower volume", Patch, TheLowerVolume, 0, 0},
	KeepDisk:          {"retain the lower volume", Patch, TheLowerVolume, bothUpper, TheUpperClaim},
	RestoreDiskPolicy: {"restore the lower volume's reclaim policy", Patch, TheLowerVolume, bothUpper | TheLowerClaim, TheUpperClaim},
	ReserveDisk:       {"bind the lower volume again", Patch, TheLowerVolume, bothLower, 0},
	RecordDiskHolder:  {"record the lower volume's holder", Patch, TheLowerVolume, bothUpper, 0},
	RemoveDiskHolder:  {"take a holder off the lower volume", Patch, TheLowerVolume, bothUpper | TheLowerClaim, TheUpperClaim},

	CreateUpperVolume:    {"create the upper volume", Create, TheUpperVolume, 0, 0},
	RecreateUpperVolume:  {"create the upper volume", Create, TheUpperVolume, bothUpper | TheLowerClaim, 0},
	UpdateUpperVolume:    {"update the upper volume", Patch, TheUpperVolume, 0, 0},
	RecordDiskFate:       {"update the upper volume", PatchAndWake, TheUpperVolume, bothLower, 0},
	RepairClaimRef:       {"update the upper volume", Patch, TheUpperVolume, TheUpperClaim, 0},
	RemarkUpperVolume:    {"mark the upper volume again", Patch, TheUpperVolume, TheLowerClaim, 0},
	ProtectUpperVolume:   {"update the upper volume's finalizer", Patch, TheUpperVolume, 0, 0},
	DeleteUpperVolume:    {"delete the upper volume", Delete, TheUpperVolume, TheUpperClaim | bothLower, TheUpperClaim | bothLower},
	UnprotectUpperVolume: {"update the upper volume's finalizer", PatchAndWake, TheUpperVolume, TheUpperClaim | bothLower, TheUpperClaim | bothLower},

	UpdateStatus: {"update the upper claim's status", PatchStatus, TheUpperClaim, 0, 0},
	HandBack:     {"hand the upper claim back", Patch, TheUpperClaim, TheLowerClaim, 0},
	Settle:       {"take the upper claim for this syncer", Patch, TheUpperClaim, 0, 0},

	LockClaim:            {"mark the upper claim as projected", Patch, TheUpperClaim, 0, 0},
	CreateProjection:     {"create the lower volume", Create, TheLowerVolume, TheLowerClaim, 0},
	DeleteProjectedClaim: {"delete the lower claim", Delete, TheLowerClaim, bothUpper | TheLowerVolume, 0},
	DeleteProjection:     {"delete the lower volume", Delete, TheLowerVolume, TheLowerClaim, 0},
}

// Rule returns the step's row of the table.
func (s Step) Rule() Rule { return rules[s] }

func (s Step) String() string { return rules[s].Text }

// MissingReads returns the objects that must still be read live before the step may be taken.
func (s Step) MissingReads(w *World) Objects {
	return rules[s].Reads &^ w.Live &^ (rules[s].OrSeenDeleted & w.seenDeleted())
}

// Creates reports whether the step creates that object.
func (s Step) Creates(object Objects) bool {
	return rules[s].Verb == Create && rules[s].Object == object
}
