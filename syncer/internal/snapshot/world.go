package snapshot

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// world is everything that the plan decides on. It is about one upper content of the stand-in's driver.
type world struct {
	*plan.Settings
	plan.Attempts
	upperCluster, lowerCluster types.UID

	upper  *content
	record *record.UpperContent // It may have been written on an earlier content.
	// user is the upper snapshot that the content is bound to.
	user *volumeSnapshot
	// volume is the upper volume that a new snapshot is to be taken of, and volumeRecord is set if that is ours.
	volume       *pv
	volumeRecord *record.UpperVolume

	// source is the disk that a new snapshot is to be taken of. It is nil if the recorded lower claim no longer has that disk.
	source *pv

	// own has the name of the content's own lower snapshot, and may be somebody else's. alias is the one made for it.
	own   *volumeSnapshot
	alias *content
	// ownContent is the content that own names, which should be lower or alias.
	ownContent *content
	// lower has the data, and lowerRecord is set if it has our marks. first is our lower snapshot that it is bound to.
	lower       *content
	lowerRecord *record.LowerContent
	first       *volumeSnapshot
	// restores names the unfilled lower claims that have own or first as their source, and those that are to be made again.
	restores []string
	// need is the content's own, and needLasts how long time alone will leave that as it is.
	need      need
	needLasts time.Duration
	// keptByOthers is set if another holder stays. awaited names another upper content whose need of the data may end.
	keptByOthers     bool
	awaited          string
	namespaceMissing bool
	// watchIsBehind is set until the watch of upper contents has shown that this one asks for the end of its data.
	watchIsBehind bool

	// damage is why a record of ours cannot be read, and unavailable why the lower cluster's snapshots cannot be.
	damage, unavailable error
}

// owner is the one syncer that handles the content, or "".
func (w *world) owner() string {
	switch handle := w.upper.handle(); {
	case w.upper.Annotations[record.AnnRetiredBy] != "":
		return ""
	case handle != "":
		return record.ParseHandle(handle).Owner
	case w.upper.Labels[record.LabelOwner] != "" || w.volume == nil:
		return w.upper.Labels[record.LabelOwner]
	}
	return record.OwnerOf(w.volume)
}

// servesVolume reports whether a lower claim, which may be nil, has our marks for the volume. An offered one has none
// until its offer is taken.
func (w *world) servesVolume(claim *pvc) bool {
	return claim != nil && record.OwnerOf(claim) == w.Owner &&
		(w.volume == nil || claim.Annotations[record.AnnUpperVolume] == w.volume.Name)
}

// marked reports whether our record was written on this very content.
func (w *world) marked() bool {
	return w.record != nil && w.record.UID == w.upper.UID && w.upper.Labels[record.LabelOwner] == w.Owner
}

// released reports whether the content is deleted, and no snapshot needs it any more.
func (w *world) released() bool {
	return record.Terminating(w.upper) && (w.upper.asked() || w.user == nil)
}

// ownName is the name of the content's own lower snapshot. The record must be set.
func (w *world) ownName() cache.ObjectName {
	return cache.NewObjectName(w.record.LowerNamespace, w.ownNameIn(w.record.LowerNamespace))
}

func (w *world) ownNameIn(namespace string) string {
	source := w.upper.Spec.Source
	return record.LowerSnapshotName(w.Owner, w.upperCluster, w.upper.Name, source.Volume+source.Snapshot, namespace)
}

// upperRef is what AnnUpperContent says of the objects that were made for this content.
func (w *world) upperRef() string { return string(w.upperCluster) + "/" + w.upper.Name }

func (w *world) made(snapshot *volumeSnapshot) bool {
	return snapshot != nil && snapshot.Labels[record.LabelOwner] == w.Owner
}

// lowerHandle is the upper handle of the lower content's data.
func (w *world) lowerHandle() string { return w.lower.upperHandle(w.Owner) }

// reaches reports whether the lower content has this upper content's data. It must have our marks, or have been taken by
// a lower snapshot that was made for this content.
func (w *world) reaches() bool {
	switch {
	case w.lower == nil, w.lowerRecord == nil && (!w.made(w.own) || !w.lower.boundTo(w.own) || w.lower.Labels[record.LabelDiskOwner] != ""):
		return false
	case w.upper.handle() != "":
		return w.upper.handle() == w.lowerHandle()
	}
	return w.record != nil && w.lower.Spec.Source.Volume == w.record.Take.Disk
}

// ownHasData reports whether a claim that is restored from own gets this content's data. The name and the marks do not
// show that: a lower snapshot that is created again from a backup of its manifest takes a new snapshot.
func (w *world) ownHasData() bool {
	if !w.made(w.own) || w.ownContent == nil || !w.reaches() {
		return false
	}
	return w.ownContent.Name == w.lower.Name || w.ownIsAliased() && w.alias.Spec.Driver == w.lower.Spec.Driver &&
		w.alias.handle() == w.lower.handle()
}

func (w *world) ownIsAliased() bool { return w.alias != nil && w.own.contentName() == w.alias.Name }

// overwritten reports whether the record may lack holders that it once had.
func (w *world) overwritten() bool { return w.lowerRecord != nil && record.Overwritten(w.lower) }

// failure keeps the time of an error that the upper content shows already.
func (w *world) failure(message string) failure {
	if shown := w.upper.Status.Error; shown.Message == message {
		return shown
	}
	return failure{Message: message, Time: w.Now.UTC().Format(time.RFC3339)}
}

func (w *world) holders() []record.ContentHolder {
	if w.lowerRecord == nil {
		return nil
	}
	return w.lowerRecord.Holders
}

// sameName reports whether a holder is this content, or an earlier one of its name, which is then certainly gone.
func (w *world) sameName(h record.ContentHolder) bool {
	return h.Cluster == w.upperCluster && h.Name == w.upper.Name
}

func (w *world) isHolder() bool {
	return w.reaches() &&
		slices.ContainsFunc(w.holders(), func(h record.ContentHolder) bool { return w.sameName(h) && h.UID == w.upper.UID })
}

// wrongLowerCluster reports whether the content was served from another lower cluster, and this one has nothing of it.
func (w *world) wrongLowerCluster() bool {
	return w.record != nil && !w.reaches() && record.OtherCluster(w.record.LowerCluster, w.lowerCluster)
}

// lasting reports whether there is an error other than a conflict, which the snapshot controller retries at once.
func lasting(f failure) bool {
	return f.Message != "" && !strings.Contains(f.Message, "the object has been modified")
}

// firstLeaves reports whether the lower snapshot that took the data goes too. It may have been an earlier holder's.
func (w *world) firstLeaves() bool {
	return w.first != nil && (w.destroys() || w.first.Annotations[record.AnnUpperContent] == w.upperRef())
}

// sources are the lower snapshots that a release is going to delete, or that somebody else has deleted before it.
func (w *world) sources() (names []cache.ObjectName) {
	if w.record != nil && w.leaving() {
		names = append(names, w.ownName())
	}
	if w.firstLeaves() {
		names = append(names, cache.MetaObjectToName(w.first))
	}
	return names
}

// destroys reports whether the data goes with the content: both sides say Delete, and no other holder stays.
func (w *world) destroys() bool {
	if !w.reaches() || w.lowerRecord == nil || retainedForGood(w.holders()) {
		return false
	}
	lowerAgrees := w.lower.Spec.Policy == policyDelete || w.lower.Labels[record.LabelFormerPolicy] == string(policyDelete)
	return w.upper.unwanted() && lowerAgrees && !w.keptByOthers && !w.deletedUnderRetain()
}

// deletedUnderRetain reports whether somebody has deleted the lower content while it said Retain. It goes as soon as its lower
// snapshot does, with whichever policy it has then. Setting Delete first would race with any replica or second content that
// sets Retain again, and the data would be left with no object that names it. So that data is never destroyed.
func (w *world) deletedUnderRetain() bool {
	return record.Terminating(w.lower) && w.lower.Spec.Policy == policyRetain
}

func retainedForGood(holders []record.ContentHolder) bool {
	return slices.ContainsFunc(holders, func(h record.ContentHolder) bool { return h.Keeps })
}

// leaving reports whether what was made below for the content is to go, once no restore needs it.
func (w *world) leaving() bool { return record.Terminating(w.upper) || w.unneeded() }

func (w *world) unneeded() bool { return w.upper.handle() != "" && w.need == noNeed }
