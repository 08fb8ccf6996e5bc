package plan_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

const (
	upperClaim, lowerClaim, lowerVolume = plan.TheUpperClaim, plan.TheLowerClaim, plan.TheLowerVolume

	// itsSnapshot is read only for a claim that is restored from one.
	itsSnapshot = plan.TheUpperSnapshot

	above = plan.TheUpperClaim | plan.TheUpperVolume
	below = plan.TheLowerClaim | plan.TheLowerVolume
)

// row is a world, as edits of a served claim, and all that the plan must say of it.
type row struct {
	name  string
	edits edits
	// reads must be read live before step is taken, and writes is what describe says of that step.
	reads  plan.Objects
	step   plan.Step
	writes string
	state  plan.State
	reason string
}

const (
	retains     = "disk-lc disk-record.formerPolicy=Delete disk-record.holders.0.claim=uc disk-record.holders.0.cluster=upper disk-record.holders.0.volume=uv "
	marksDisk   = "disk-record.lowerClaim.name=db disk-record.lowerClaim.namespace=ns disk-record.lowerClaim.uid=lc disk-record.self=disk-lc disk-record.upperVolume=pvc-uc disk-record.version=2 labels.disk-owner=edge policy=Retain"
	unmarksDisk = "disk-lc -disk-record.formerPolicy -disk-record.holders.0.claim -disk-record.holders.0.cluster -disk-record.holders.0.volume " +
		"-disk-record.lowerClaim.name -disk-record.lowerClaim.namespace -disk-record.lowerClaim.uid -disk-record.self -disk-record.upperVolume -disk-record.version -labels.disk-owner policy=Delete"
	newLower    = "db -record.holders.0.claim -record.holders.0.volume -record.uid -volumeName"
	noDiskYet   = "pvc-uc -record.lowerVolume.driver -record.lowerVolume.handle -record.lowerVolume.name -record.lowerVolume.uid"
	handsBack   = "db -volume.kubernetes.io/selected-node"
	unprotects  = " -finalizers.0"
	namesOffer  = "record.lowerClaim.name=old record.lowerClaim.uid=oc record.lowerVolume.name=olddisk record.lowerVolume.uid=ov record.offered=true"
	recordsDisk = "record.lowerVolume.driver=driver record.lowerVolume.handle=disk-lc record.lowerVolume.name=disk-lc record.lowerVolume.uid=lv"
	firstHolder = "db record.holders.0.claim=uc record.holders.0.volume=uv record.uid=lc"
)

func occupied(w *world) { w.Target.Occupant = &pvc{} }

func withSource(group, kind string) func(*world) {
	return func(w *world) {
		plan.SetDataSource(&w.Claim.Spec, corev1.TypedObjectReference{APIGroup: &group, Kind: kind, Name: "source"})
	}
}

var sourceHere = plan.Source{Lower: cache.NewObjectName("ns", "source"), Volume: "pvc-source"}

func cloneOf(source plan.Source) func(*world) {
	return func(w *world) { withSource("", "PersistentVolumeClaim")(w); w.Source = source }
}

func itsPod(pod plan.Pod) func(*world) { return func(w *world) { w.Pod = pod } }

func emptyClaimsWait(w *world) { w.EmptyClaimsWait = true }

func unprovisioned(w *world) { upperRecord(func(r *record.UpperVolume) { r.Unprovisioned = true })(w) }

func withSelector(w *world) { w.Lower.Spec.Selector = &metav1.LabelSelector{} }

var rows = map[plan.Phase][]row{
	plan.Paused: {
		{name: "released", edits: edits{noClaim, func(w *world) { w.Damage = errors.New("unreadable") }}, state: plan.Lost, reason: plan.ReasonDamagedRecord},
		{name: "released", edits: edits{noClaim, func(w *world) { w.DeletePending = true }}, state: plan.Releasing},
	},
	plan.Projection: {
		{name: "converged", state: plan.Projected},
		{name: "wanted", edits: edits{notProjectedYet, func(w *world) { w.Claim.Annotations = nil }}, step: plan.LockClaim, writes: "db projected-to=edge"},
		{name: "locked by another", edits: edits{notProjectedYet, func(w *world) { w.Claim.Annotations[record.AnnProjectedTo] = "other" }}, state: plan.NotOurs},
		{name: "locked", edits: edits{notProjectedYet}, reads: itsSnapshot, step: plan.CreateLowerClaim, writes: "db record.binding=true"},
		{name: "claim made", edits: edits{noDisk, func(w *world) { w.DiskRecord = nil }}, reads: lowerClaim, step: plan.CreateProjection, writes: record.ProjectedVolumeName("edge", "pvc-uc")},
		{name: "policy changed", edits: edits{func(w *world) { w.Disk.Spec.PersistentVolumeReclaimPolicy = "Delete" }}, step: plan.RetainDisk,
			writes: record.ProjectedVolumeName("edge", "pvc-uc") + " disk-record.formerPolicy=Delete disk-record.holders.0.cluster=upper policy=Retain"},
		{name: "upper volume missing", edits: edits{noVolume}, state: plan.Projected},
		{name: "unwanted", edits: edits{noClaim}, reads: above | lowerVolume, step: plan.DeleteProjectedClaim, writes: "db"},
		{name: "volume given to another claim", edits: edits{func(w *world) { w.Volume.Spec.ClaimRef.Name = "other" }}, reads: above | lowerVolume, step: plan.DeleteProjectedClaim, writes: "db"},
		{name: "leaving", edits: edits{noClaim, lowerDeleted}, state: plan.Releasing},
		{name: "volume left", edits: edits{noClaim, noLower}, reads: lowerClaim, step: plan.DeleteProjection, writes: record.ProjectedVolumeName("edge", "pvc-uc")},
	},
	plan.NewClaim: {
		{name: "no object", edits: edits{fresh, noClaim}, state: plan.NotOurs},
		{name: "new claim", edits: edits{fresh}, reads: itsSnapshot, step: plan.CreateLowerClaim, writes: newLower},
		{name: "looks new after its volume", edits: edits{fresh, func(w *world) { w.SawPublished = true }}, reads: above | lowerClaim | itsSnapshot, step: plan.RecreateLowerClaim, writes: newLower},
		{name: "upper class waits", edits: edits{fresh, upperWaits}, state: plan.NotOurs},
		{name: "nobody has taken it", edits: edits{fresh, unsettled}, step: plan.Settle, writes: "db served-by=edge/1970-01-12T13:46:40Z"},
		{name: "another has taken it", edits: edits{fresh, takenBy("other")}, state: plan.NotOurs},
		{name: "another's turn is over", edits: edits{fresh, takenBy("other"), later}, step: plan.Settle, writes: "db served-by=edge/1970-01-12T14:46:40Z"},
		{name: "another's turn is over, and it still runs", edits: edits{fresh, takenBy("other"),
			func(w *world) { w.Now, w.ServerRuns = w.Now.Add(time.Hour), true }}, state: plan.NotOurs},
		{name: "we have just given it up", edits: edits{fresh, unsettled, func(w *world) { w.HandBacks = 1 }}, state: plan.Pending},
		{name: "we have taken it, name taken", edits: edits{fresh, takenBy("edge"), occupied}, reads: lowerClaim, step: plan.HandBack, writes: "db -served-by", reason: plan.ReasonNameTaken},
		{name: "its node is missing", edits: edits{fresh, scheduled, later, func(w *world) { w.Placement = plan.PlacedOnMissingNode }},
			reads: lowerClaim, step: plan.HandBack, writes: handsBack, reason: plan.ReasonUnservable},
		{name: "its pod is split", edits: edits{fresh, scheduled, itsPod(plan.Pod{Wait: "split"})}, state: plan.Pending},
		{name: "its pod is split for long", edits: edits{fresh, scheduled, itsPod(plan.Pod{Wait: "split"}), later},
			reads: lowerClaim, step: plan.HandBack, writes: handsBack, reason: plan.ReasonWaiting},
		{name: "upper class missing", edits: edits{fresh, func(w *world) { w.UpperClass = nil }}, state: plan.Pending, reason: plan.ReasonUnservable},
		{name: "another node", edits: edits{fresh, moved}, state: plan.NotOurs},
		{name: "the binder has a volume", edits: edits{fresh, func(w *world) { w.StaticMatch = true }}, state: plan.Pending},
		{name: "no lower namespace", edits: edits{fresh, func(w *world) { w.Target.NamespaceMissing = true }}, step: plan.CreateNamespace, writes: "ns"},
		{name: "name taken", edits: edits{fresh, unsettled, occupied}, state: plan.Pending, reason: plan.ReasonNameTaken},
		{name: "name taken, scheduled", edits: edits{fresh, scheduled, occupied}, reads: lowerClaim, step: plan.HandBack, writes: handsBack, reason: plan.ReasonNameTaken},
		{name: "came from the lower cluster", edits: edits{fresh, unsettled, func(w *world) { w.Route = append(w.Route, "lower") }}, state: plan.Pending, reason: plan.ReasonUnservable},
		{name: "clone", edits: edits{fresh, withSource("", "PersistentVolumeClaim"), func(w *world) { w.Source.Lower = cache.NewObjectName("ns", "source") }},
			reads: lowerClaim, step: plan.CreateLowerClone,
			writes: "db dataSource.kind=PersistentVolumeClaim dataSource.name=source dataSourceRef.kind=PersistentVolumeClaim dataSourceRef.name=source" + newLower[len("db"):]},
		{name: "snapshot without a hook", edits: edits{fresh, unsettled, withSource("snapshot.storage.k8s.io", "VolumeSnapshot")}, state: plan.Pending, reason: plan.ReasonUnservable},
		{name: "populator", edits: edits{fresh, scheduled, withSource("example.com", "Image")}, state: plan.Pending},
		{name: "its source is here, and it is about to be steered", edits: edits{fresh, moved, cloneOf(sourceHere)}, state: plan.Pending},
		{name: "its source is here, name taken", edits: edits{fresh, scheduled, cloneOf(sourceHere), occupied}, state: plan.Pending, reason: plan.ReasonNameTaken},
		{name: "another has its source", edits: edits{fresh, scheduled, cloneOf(plan.Source{OtherOwner: "other"})}, state: plan.Pending},
		{name: "another has its source, and does not steer", edits: edits{fresh, scheduled, cloneOf(plan.Source{OtherOwner: "other"}), later},
			reads: lowerClaim, step: plan.HandBack, writes: handsBack, reason: plan.ReasonUnservable},
		{name: "offered", edits: edits{fresh, offered, func(w *world) { w.UpperClass = waitingClass() }},
			reads: above | below, step: plan.PublishOffer, writes: "pvc-uc capacity.storage=2Gi policy=Retain " + namesOffer},
		{name: "offered twice", edits: edits{fresh, offered, offered}, state: plan.Pending, reason: plan.ReasonOfferRefused},
		{name: "offered too little", edits: edits{fresh, offered, func(w *world) { w.Claim.Spec.Resources.Requests = size("3Gi") }}, state: plan.Pending, reason: plan.ReasonOfferRefused},
		{name: "offered another's", edits: edits{fresh, offered, func(w *world) { w.Offers[0].Claim.Labels = map[string]string{record.LabelOwner: "other"} }},
			state: plan.Pending, reason: plan.ReasonOfferRefused},
		{name: "offered one in use", edits: edits{fresh, offered, func(w *world) { w.Offers[0].Serves = &pv{} }}, state: plan.Pending, reason: plan.ReasonOfferRefused},
		{name: "another's claim names a kept disk", edits: edits{ourRetain, noLower, noVolume, func(w *world) { w.Claim.UID = "thief" }}, state: plan.NotOurs},
		{name: "retired", edits: edits{retired}, state: plan.NotOurs},
		{name: "retired, offered", edits: edits{retired, offered}, reads: above | below, step: plan.AcceptOffer,
			writes: "pvc-uc finalizers.0=lower-claim labels.owner=edge " + namesOffer + " -retired-by"},
	},
	plan.Unpublished: {
		{name: "the binder is giving the claim another volume", edits: edits{unpublished, func(w *world) { w.StaticMatch = true }}, state: plan.Pending},
		{name: "disk made", edits: edits{unpublished}, step: plan.CreateUpperVolume, writes: "pvc-uc"},
		{name: "clone filled", edits: edits{unpublished, lowerClone(plan.Intact)}, reads: lowerClaim, step: plan.CreateFilledVolume,
			writes: "pvc-uc"},
		{name: "lower Retain", edits: edits{unpublished, lowerRetain}, step: plan.CreateUpperVolume, writes: "pvc-uc policy=Retain"},
		{name: "no disk yet", edits: edits{unpublished, lowerPending}, state: plan.Pending},
		{name: "no disk for long", edits: edits{unpublished, lowerPending, later}, state: plan.Pending, reason: plan.ReasonWaiting},
		{name: "overtaken in the lower cluster", edits: edits{unpublished, lowerPending, later, overtaken},
			state: plan.Pending, reason: plan.ReasonWaiting},
		{name: "overtaken in our own queue", state: plan.Pending,
			edits: edits{unpublished, lowerPending, later, overtaken, func(w *world) { w.Lower.CreationTimestamp.Time = w.Now }}},
		{name: "an earlier release made it", edits: edits{unpublished, lowerPending, func(w *world) { w.Unhurried = true },
			lowerRecord(func(r *record.LowerClaim) { r.Class = nil })}, step: plan.SendMetadata, writes: "db record.class=up"},
		{name: "failing for long", edits: edits{unpublished, lowerPending, scheduled, later, func(w *world) { w.Failing = true }}, reads: lowerClaim, step: plan.HandBack, writes: handsBack},
		{name: "begins to fail after a long wait", edits: edits{unpublished, lowerPending, scheduled, later, failing, allWasWell}, state: plan.Pending},
		{name: "its placeholder begins to fail after a long wait", state: plan.Pending,
			edits: edits{unpublished, scheduled, lowerPending, lowerWaits, emptyClaimsWait, itsPod(plan.Pod{Failure: "no room"}), later, allWasWell}},
		{name: "failing while its room must be shown", edits: edits{unpublished, lowerPending, scheduled, later,
			func(w *world) { w.Failing, w.RoomShownFor = true, time.Minute }}, state: plan.Pending},
		{name: "lower class waits", edits: edits{unpublished, lowerPending, lowerWaits}, step: plan.CreateUpperVolume, writes: noDiskYet},
		{name: "placeholder, no disk", edits: edits{unpublished, scheduled, lowerPending, lowerWaits, emptyClaimsWait}, state: plan.Pending},
		{name: "another disk of its pod is missing", edits: edits{unpublished, scheduled, emptyClaimsWait, itsPod(plan.Pod{Failure: "no room", Siblings: true}), later},
			step: plan.CreateUpperVolume, writes: "pvc-uc"},
		{name: "its placeholder fails", edits: edits{unpublished, scheduled, lowerPending, lowerWaits, emptyClaimsWait, itsPod(plan.Pod{Failure: "no room"}), later},
			reads: lowerClaim, step: plan.HandBack, writes: handsBack, reason: plan.ReasonPlaceholder},
		{name: "its disk is slow", state: plan.Pending, reason: plan.ReasonWaiting,
			edits: edits{unpublished, scheduled, lowerPending, lowerWaits, nodeChosenBelow, emptyClaimsWait, itsPod(plan.Pod{Failure: "no room"}), later}},
		{name: "failing beside a disk of its pod", edits: edits{unpublished, lowerPending, scheduled, later, failing, itsPod(plan.Pod{Stays: true})},
			state: plan.Pending, reason: plan.ReasonUnservable},
		{name: "moved, and its disk exists", edits: edits{unpublished, moved}, step: plan.CreateUpperVolume, writes: "pvc-uc"},
		{name: "selector matches nothing", edits: edits{unpublished, lowerPending, lowerWaits, withSelector}, state: plan.Pending},
		{name: "selector matches", edits: edits{unpublished, lowerPending, lowerWaits, withSelector, func(w *world) { w.LowerMatch = true }},
			step: plan.CreateUpperVolume, writes: noDiskYet},
		{name: "disk too small", edits: edits{unpublished, func(w *world) { w.Disk.Spec.Capacity = size("1Mi") }}, state: plan.Pending, reason: plan.ReasonUnservable},
		{name: "offered meanwhile", edits: edits{unpublished, offered},
			reads: above | below, step: plan.PublishOffer, writes: "pvc-uc capacity.storage=2Gi policy=Retain " + namesOffer},
	},
	plan.ClaimGone: {
		{name: "its disk is made", edits: edits{unpublished, noClaim}, reads: above | lowerClaim, step: plan.RecreateUpperVolume, writes: "pvc-uc"},
		{name: "its disk is made in a retained one's directory", edits: edits{unpublished, noClaim, func(w *world) { w.DirectoryRetained = true }},
			reads: above | lowerClaim, step: plan.RecreateUpperVolume, writes: "pvc-uc policy=Retain"},
		{name: "its disk is being made", edits: edits{unpublished, lowerPending, lowerImmediate, noClaim}, reads: above, step: plan.DestroyLowerClaim, writes: "db"},
		{name: "its disk is being made, under Retain", state: plan.Releasing, reason: plan.ReasonWaiting,
			edits: edits{unpublished, lowerPending, lowerImmediate, noClaim, justMade, lowerRecord(func(r *record.LowerClaim) { r.Retain = true })}},
		{name: "its disk does not come, under Retain", state: plan.Orphaned, reason: plan.ReasonWaiting,
			edits: edits{unpublished, lowerPending, lowerImmediate, noClaim, justMade, later, lowerRecord(func(r *record.LowerClaim) { r.Retain = true })}},
		{name: "its disk fails under Retain, and may be a retained one's directory", state: plan.Releasing, reason: plan.ReasonWaiting,
			edits: edits{unpublished, lowerPending, lowerImmediate, noClaim, justMade, failing, func(w *world) { w.DirectoryRetained, w.Lower.Record.Retain = true, true }}},
		{name: "a volume names it already", edits: edits{unpublished, lowerPending, noClaim, func(w *world) { w.DiskComing = true }}, state: plan.Releasing},
		{name: "an earlier release reported it", edits: edits{unpublished, noClaim, lowerRecord(func(r *record.LowerClaim) { r.Class = nil })},
			state: plan.Orphaned, reason: plan.ReasonOrphaned},
		{name: "its class is absent too", edits: edits{unpublished, noClaim, func(w *world) { w.UpperClass = nil }}, state: plan.Orphaned, reason: plan.ReasonOrphaned},
		{name: "another upper cluster made it", edits: edits{unpublished, noClaim, func(w *world) { w.UpperCluster = "second" }},
			state: plan.Orphaned, reason: plan.ReasonOrphaned},
		{name: "orphan in its grace", edits: edits{noVolume, noClaim, collecting}, state: plan.Orphaned, reason: plan.ReasonOrphaned},
		{name: "old orphan", edits: edits{noVolume, noClaim, collecting, later}, reads: above, step: plan.DestroyLowerClaim, writes: "db", reason: plan.ReasonOrphanDeleted},
		{name: "old orphan, restored", edits: edits{noVolume, noClaim, collecting, later, func(w *world) { w.Lower.UID = "lc2" }}, state: plan.Orphaned, reason: plan.ReasonOrphaned},
		{name: "old orphan, offered", edits: edits{noVolume, noClaim, collecting, later, func(w *world) { w.Lower.Annotations[record.AnnOffer] = "edge/ns/new" }},
			state: plan.Orphaned, reason: plan.ReasonOrphaned},
		{name: "old orphan of another cluster", edits: edits{noVolume, noClaim, collecting, later, shared}, state: plan.Orphaned, reason: plan.ReasonOrphaned},
	},
	plan.ServedElsewhere: {
		{name: "no disk", edits: edits{unpublished, lowerPending, moved}, reads: above, step: plan.DestroyLowerClaim, writes: "db"},
		{name: "its disk fails, and may be a retained one's directory", state: plan.Releasing, reason: plan.ReasonWaiting,
			edits: edits{unpublished, lowerPending, lowerImmediate, moved, failing, func(w *world) { w.DirectoryRetained = true }}},
		{name: "its disk is under way", edits: edits{unpublished, lowerPending, lowerImmediate, moved}, state: plan.Releasing, reason: plan.ReasonWaiting},
		{name: "disk, and its pod has other claims", edits: edits{unpublished, moved, itsPod(plan.Pod{Siblings: true})}, state: plan.Pending},
		{name: "node goes missing after a long wait", state: plan.Pending,
			edits: edits{unpublished, lowerPending, scheduled, later, allWasWell, func(w *world) { w.Placement = plan.PlacedOnMissingNode }}},
		{name: "node missing", edits: edits{unpublished, lowerPending, scheduled, later, func(w *world) { w.Placement = plan.PlacedOnMissingNode }},
			reads: lowerClaim, step: plan.HandBack, writes: handsBack, reason: plan.ReasonUnservable},
		{name: "no disk", edits: edits{noHolderYet, lowerPending, volumeOf("other")}, reads: above, step: plan.DestroyLowerClaim, writes: "db"},
		{name: "a disk", edits: edits{noHolderYet, volumeOf("other")}, state: plan.Orphaned, reason: plan.ReasonOrphaned},
		{name: "once published", edits: edits{volumeOf("other")}, state: plan.Orphaned, reason: plan.ReasonOrphaned},
	},
	plan.VolumeMissing: {
		{name: "removed by force", edits: edits{noVolume}, reads: above | lowerClaim, step: plan.RecreateUpperVolume, writes: "pvc-uc", reason: plan.ReasonRecovered},
		{name: "etcd restored, and moved", edits: edits{noVolume, claimPending, moved}, reads: above | lowerClaim, step: plan.RecreateUpperVolume, writes: "pvc-uc", reason: plan.ReasonRecovered},
		{name: "the volume may have been another syncer's", edits: edits{noVolume, noHolderYet}, state: plan.Orphaned, reason: plan.ReasonOrphaned},
		{name: "two lower claims", edits: edits{noVolume, stray()}, state: plan.Orphaned, reason: plan.ReasonOrphaned},
		{name: "etcd restored", edits: edits{ourRetain, noLower, noVolume, claimPending},
			reads: above | lowerClaim, step: plan.RecreateUpperVolume, writes: "pvc-uc policy=Retain", reason: plan.ReasonRecovered},
	},
	plan.Unmarked: {
		{name: "label removed", edits: edits{labelRemovedAbove}, reads: lowerClaim, step: plan.RemarkUpperVolume, writes: "pvc-uc labels.owner=edge", reason: plan.ReasonRecovered},
		{name: "in use", edits: edits{func(w *world) {
			w.Lower.Labels, w.Unmarked, w.Lower, w.Unlabelled = nil, w.Lower.PersistentVolumeClaim, nil, true
		}},
			step: plan.RelabelLowerClaim, writes: "db labels.owner=edge", reason: plan.ReasonRecovered},
		{name: "no offer", edits: edits{marksRemovedBelow}, state: plan.Pending, reason: plan.ReasonNameTaken},
	},
	plan.Withdrawing: {
		{name: "orphan deleted", edits: edits{noVolume, noClaim, lowerDeleted}, reads: above, step: plan.LetDiskGo, writes: "db" + unprotects},
		{name: "a restore may have undone its volume", edits: edits{unpublished, lowerDeleted}, reads: above, step: plan.KeepDisk,
			writes: "disk-lc disk-record.formerPolicy=Delete disk-record.holders.0.cluster=upper disk-record.leaving=true " + marksDisk},
		{name: "another cluster holds it", edits: edits{noVolume, noClaim, lowerDeleted, shared}, state: plan.Releasing, reason: plan.ReasonShared},
	},
	plan.OfferTaken: {
		{name: "import", edits: edits{upperRetain, offerRecorded}, reads: above, step: plan.MarkOffered, reason: plan.ReasonOfferAccepted,
			writes: "old finalizers.0=holder labels.owner=edge -offer record.holders.0.claim=uc record.holders.0.cluster=upper record.holders.0.volume=uv record.origin=offered " +
				"record.retain=true record.self=ns/old record.sent.request=1Gi record.uid=oc record.upperClaim.name=db record.upperClaim.namespace=ns record.upperClaim.uid=uc record.version=2 upper-volume=pvc-uc"},
	},
	plan.Binding: {
		{name: "before the binder", edits: edits{claimPending, volumeDeleted, func(w *world) { w.Volume.Status.Phase = corev1.VolumeAvailable }},
			reads: upperClaim | below, step: plan.UnprotectUpperVolume, writes: "pvc-uc" + unprotects},
		{name: "new UID", edits: edits{func(w *world) { w.Claim.UID = "uc2" }}, reads: upperClaim, step: plan.RepairClaimRef, writes: "pvc-uc claimRef.uid=uc2"},
	},
	plan.AwaitingDisk: {
		{name: "no disk and no pod", edits: edits{lowerPending, unrecorded, later}, state: plan.BoundWithoutDisk},
		{name: "no disk for its pod", edits: edits{lowerPending, unrecorded, scheduled}, state: plan.BoundWithoutDisk},
		{name: "no disk for its pod, for long", edits: edits{lowerPending, unrecorded, scheduled, later}, state: plan.BoundWithoutDisk, reason: plan.ReasonNoDisk},
		{name: "a pod is sent", edits: edits{lowerPending, unrecorded, func(w *world) { w.ForPod = true }}, step: plan.UpdateUpperVolume, writes: "pvc-uc record.givenToPod=true"},
		{name: "its pod's disk is being made", edits: edits{lowerDeleted, lowerPending, unrecorded, givenToPod, lowerWaits, nodeChosenBelow}, state: plan.Pending, reason: plan.ReasonWaiting},
		{name: "its pod's disk needs no node", edits: edits{lowerDeleted, lowerPending, unrecorded, givenToPod, func(w *world) { w.LowerClass = w.UpperClass }},
			state: plan.Pending, reason: plan.ReasonWaiting},
		{name: "its pod has no node", edits: edits{lowerDeleted, lowerPending, unrecorded, givenToPod, lowerWaits}, reads: below, step: plan.RecordDiskFate, writes: "pvc-uc record.unprovisioned=true"},
		{name: "the lower claim is bound", edits: edits{unrecorded}, step: plan.UpdateUpperVolume, writes: "pvc-uc " + recordsDisk},
		{name: "the cache has a kept disk, and no lower claim", edits: edits{unrecorded, upperRetain, ourRetain, noLower}, reads: below,
			step: plan.RecordDiskFate, writes: "pvc-uc " + recordsDisk},
		{name: "deleted, and a volume names it", edits: edits{lowerDeleted, lowerPending, unrecorded, unprovisioned, func(w *world) { w.DiskComing = true }},
			state: plan.Pending, reason: plan.ReasonDeletedBelow},
		{name: "gone, and no pod had it", edits: edits{unrecorded, unprovisioned, noLower, noDisk}, reads: above | lowerClaim | itsSnapshot, step: plan.RecreateLowerClaim,
			writes: "db -record.uid -volumeName", reason: plan.ReasonDeletedBelow},
		{name: "gone, and a pod had it", edits: edits{unrecorded, unprovisioned, givenToPod, noLower, noDisk, markedLost}, state: plan.Lost, reason: plan.ReasonLost},
		{name: "gone, and nobody saw it go", edits: edits{unrecorded, noLower, noDisk, markedLost}, state: plan.Lost, reason: plan.ReasonLost},
		{name: "released under Delete", edits: edits{noClaim, lowerPending, unrecorded}, reads: above, step: plan.DestroyLowerClaim, writes: "db"},
		{name: "released under Retain", edits: edits{noClaim, upperRetain, lowerPending, lowerWaits, unrecorded}, state: plan.Retained},
		{name: "retained, and deleted while its disk is being made", state: plan.Releasing, reason: plan.ReasonWaiting,
			edits: edits{noClaim, upperRetain, volumeDeleted, lowerPending, lowerWaits, unrecorded, nodeChosenBelow}},
	},
	plan.Serving: {
		{name: "converged", state: plan.Bound},
		{name: "its first volume", edits: edits{noHolderYet}, step: plan.RecordFirstHolder, writes: firstHolder},
		{name: "volume restored", edits: edits{volumeRestored}, reads: above, step: plan.RecordHolder, writes: "db record.holders.0.volume=uv2"},
		{name: "volume restored in a second cluster", edits: edits{volumeRestored, func(w *world) { w.UpperCluster = "second" }},
			reads: above, step: plan.RecordHolder, writes: "db record.holders.1.claim=uc record.holders.1.cluster=second record.holders.1.volume=uv2"},
		{name: "the earlier of two holders", edits: edits{shared, func(w *world) { w.Claim.Labels = map[string]string{"a": "b"} }}, state: plan.Bound, reason: plan.ReasonShared},
		{name: "lower finalizer removed", edits: edits{func(w *world) { w.Lower.Finalizers = nil }}, step: plan.ProtectLowerClaim, writes: "db finalizers.0=holder"},
		{name: "upper finalizer removed", edits: edits{func(w *world) { w.Volume.Finalizers = nil }}, step: plan.ProtectUpperVolume, writes: "pvc-uc finalizers.0=lower-claim"},
		{name: "upper Retain", edits: edits{upperRetain}, step: plan.RetainDisk, writes: retains + marksDisk},
		{name: "upper Retain undone", edits: edits{ourRetain}, reads: above | lowerClaim, step: plan.RestoreDiskPolicy, writes: unmarksDisk},
		{name: "the cache does not show the lower claim leaving", edits: edits{ourRetain, leaving}, state: plan.Bound},
		{name: "bound again by somebody else", edits: edits{ourRetain, leaving, diskRecord(func(r *record.Disk) { r.LowerClaim.UID = "earlier" })},
			reads: above | lowerClaim, step: plan.RestoreDiskPolicy, writes: strings.Replace(unmarksDisk, "-disk-record.lowerClaim.name ", "-disk-record.leaving -disk-record.lowerClaim.name ", 1)},
		{name: "bound again, and still Released", edits: edits{ourRetain, func(w *world) { w.Disk.Status.Phase = corev1.VolumeReleased }}, state: plan.Bound},
		{name: "lower Retain", edits: edits{lowerRetain}, step: plan.UpdateUpperVolume, writes: "pvc-uc policy=Retain", reason: plan.ReasonRetained},
		{name: "labelled", edits: edits{func(w *world) { w.Claim.Labels = map[string]string{"a": "b"} }},
			step: plan.SendMetadata, writes: "db labels.a=b record.sent.digest=" + record.Digest("a", "b", "", "") + " record.sent.labels.0=a"},
		{name: "resized", edits: edits{func(w *world) { w.Claim.Spec.Resources.Requests = size("2Gi") }},
			step: plan.SendRequest, writes: "db record.sent.request=2Gi resources.requests.storage=2Gi"},
		{name: "grown below", edits: edits{func(w *world) { w.Lower.Status.Capacity, w.Lower.Status.AllocatedResources = size("2Gi"), size("2Gi") }},
			step: plan.UpdateStatus, writes: "db status.capacity.storage=2Gi"},
		{name: "an older server drops the allocation", state: plan.Bound, edits: edits{func(w *world) {
			w.Lower.Status.AllocatedResources = size("2Gi")
			w.Refusals = map[plan.Step]plan.Refusal{plan.UpdateStatus: {Patch: `{"status":{"allocatedResources":{"storage":"2Gi"}}}`}}
		}}},
		{name: "attribute class", edits: edits{func(w *world) { w.Claim.Spec.VolumeAttributesClassName = new("gold") }},
			step: plan.SendAttributeClass, writes: "db record.sent.attributeClass=gold volumeAttributesClassName=fast"},
		{name: "disk gone", edits: edits{noDisk}, reads: below, step: plan.RecordDiskFate, writes: "pvc-uc lost=lower volume disk-lc was deleted", reason: plan.ReasonLost},
		{name: "disk gone, Pending again", edits: edits{lowerPending}, reads: below, step: plan.RecordDiskFate,
			writes: "pvc-uc lost=lower volume disk-lc is gone, and its claim is Pending again", reason: plan.ReasonLost},
		{name: "disk gone, offered", edits: edits{noDisk, offered}, reads: above | below, step: plan.AcceptOffer, writes: "pvc-uc " + namesOffer},
		{name: "offered, with a disk", edits: edits{offered}, state: plan.Bound, reason: plan.ReasonOfferRefused},
		{name: "lower claim made again", reads: below, step: plan.ReserveDisk, writes: "disk-lc claimRef.uid=lc2 disk-record.lowerClaim.uid=lc2",
			edits: edits{ourRetain, func(w *world) { w.Lower.UID = "lc2" }, lowerRecord(func(r *record.LowerClaim) { r.UID = "lc2" })}},
		{name: "stray without a disk", edits: edits{stray(noHolderYet, lowerPending)}, reads: above | below, step: plan.DeleteLowerClaim, writes: "db-spare"},
		{name: "stray with a disk", edits: edits{stray()}, state: plan.Bound},
		{name: "stray deleted", edits: edits{stray(lowerDeleted, lowerPending)}, reads: above, step: plan.LetDiskGo, writes: "db-spare" + unprotects},
		{name: "copy of our marks deleted", step: plan.LetDuplicateGo, writes: "copy" + unprotects, edits: edits{func(w *world) {
			w.Duplicates = []*pvc{{ObjectMeta: metav1.ObjectMeta{Name: "copy", Finalizers: w.Lower.Finalizers, DeletionTimestamp: new(metav1.Unix(1, 0))}}}
		}}},
	},
	plan.Rebinding: {
		{name: "policy Delete", edits: edits{lowerDeleted}, reads: above, step: plan.KeepDisk, writes: retains + "disk-record.leaving=true " + marksDisk},
		{name: "disk kept", edits: edits{lowerDeleted, ourRetain, leaving}, reads: above | below, step: plan.LetLowerClaimGo, writes: "db" + unprotects},
		{name: "Pending again after a restore", edits: edits{lowerDeleted, lowerPending}, state: plan.Pending, reason: plan.ReasonDeletedBelow},
		{name: "a pod uses it", state: plan.Pending, reason: plan.ReasonDeletedBelow,
			edits: edits{lowerDeleted, ourRetain, leaving, func(w *world) { w.Lower.Finalizers = append(w.Lower.Finalizers, "kubernetes.io/pvc-protection") }}},
		{name: "disk kept", edits: edits{ourRetain, noLower}, reads: above | lowerClaim | itsSnapshot, step: plan.RecreateLowerClaim,
			writes: "db record.binding=true -record.class record.origin=rebound -record.uid", reason: plan.ReasonDeletedBelow},
		{name: "disk gone", edits: edits{noLower, noDisk}, reads: below, step: plan.RecordDiskFate,
			writes: "pvc-uc lost=lower claim ns/db was deleted, and its disk was not kept", reason: plan.ReasonLost},
		{name: "another lower cluster", edits: edits{noLower, noDisk, func(w *world) { w.LowerCluster = "other" }}, state: plan.Lost, reason: plan.ReasonLost},
		{name: "its disk was a wrong one", edits: edits{lowerRetain, noLower, markedLost, upperRecord(func(r *record.UpperVolume) { r.WrongDisk = true })},
			state: plan.Lost, reason: plan.ReasonLost},
		{name: "disk taken by another volume", edits: edits{lowerRetain, noLower, func(w *world) { w.DiskTaken = true }}, reads: below, step: plan.RecordDiskFate,
			writes: "pvc-uc lost=lower claim ns/db was deleted, and its disk was not kept record.wrongDisk=true", reason: plan.ReasonLost},
		{name: "the binder has not written the next claim yet", reads: above | below, step: plan.DeleteLowerClaim, writes: "db", edits: edits{ourRetain, claimPending, func(w *world) {
			w.Claim.Name, w.Claim.UID = "other", "uc2"
			w.Volume.Spec.ClaimRef = record.IDOf(w.Claim).Ref()
		}}},
		{name: "another name", edits: edits{nextClaim("other"), ourRetain}, reads: above | below, step: plan.DeleteLowerClaim, writes: "db"},
		{name: "the predecessor's resize", edits: edits{nextClaim("db"), ourRetain, func(w *world) { w.Lower.Spec.Resources.Requests = size("9Gi") }},
			reads: above | below, step: plan.DeleteLowerClaim, writes: "db"},
	},
	plan.Unclaimed: {
		{name: "the holder", edits: edits{noClaim}, reads: above, step: plan.DestroyLowerClaim, writes: "db"},
		{name: "the claim's deletion was seen", edits: edits{noClaim, func(w *world) { w.Deleted.Claim = "uc" }}, reads: plan.TheUpperVolume, step: plan.DestroyLowerClaim, writes: "db"},
		{name: "lower claim deleted", edits: edits{noClaim, lowerDeleted}, reads: above, step: plan.LetDiskGo, writes: "db" + unprotects},
		{name: "disk being deleted", edits: edits{noClaim, noLower}, state: plan.Releasing},
		{name: "disk not deleted", edits: edits{noClaim, noLower, later}, state: plan.Releasing, reason: plan.ReasonDiskNotDeleted},
		{name: "its lower volume was removed", edits: edits{noClaim, noDisk, func(w *world) { w.Lower.Status.Phase = corev1.ClaimLost }},
			reads: below, step: plan.RecordDiskFate, writes: "pvc-uc policy=Retain", reason: plan.ReasonRetained},
		{name: "nothing below", edits: edits{noClaim, noLower, noDisk}, reads: upperClaim | below, step: plan.DeleteUpperVolume, writes: "pvc-uc"},
		{name: "volume deleted", edits: edits{noClaim, noLower, noDisk, volumeDeleted}, reads: upperClaim | below, step: plan.UnprotectUpperVolume, writes: "pvc-uc" + unprotects},
		{name: "not the holder", edits: edits{noClaim, volumeRestored}, state: plan.Orphaned, reason: plan.ReasonOrphaned},
		{name: "its first volume", edits: edits{noClaim, noHolderYet}, step: plan.RecordFirstHolder, writes: firstHolder},
		{name: "no holder, though a pod was given it", edits: edits{noClaim, noHolderYet, givenToPod}, state: plan.Orphaned, reason: plan.ReasonOrphaned},
		{name: "another disk", edits: edits{noClaim, func(w *world) { w.Disk.UID, w.Disk.Spec.CSI.VolumeHandle = "lv2", "other" }}, state: plan.Orphaned, reason: plan.ReasonOrphaned},
		{name: "upper Retain", edits: edits{noClaim, upperRetain}, step: plan.RetainDisk, writes: retains + marksDisk},
		{name: "upper Retain, disk kept", edits: edits{noClaim, upperRetain, ourRetain}, reads: above | below, step: plan.DeleteLowerClaim, writes: "db"},
		{name: "lower Retain", edits: edits{noClaim, lowerRetain}, step: plan.UpdateUpperVolume, writes: "pvc-uc policy=Retain", reason: plan.ReasonRetained},
		{name: "retained", edits: edits{noClaim, upperRetain, ourRetain, noLower}, state: plan.Retained},
		{name: "retained, then Delete", edits: edits{noClaim, ourRetain, noLower}, reads: above | lowerClaim, step: plan.RestoreDiskPolicy, writes: unmarksDisk},
		{name: "retained before holders were stored", reads: above, step: plan.RecordDiskHolder, writes: "disk-lc disk-record.holders.0.claim=uc disk-record.holders.0.volume=uv",
			edits: edits{noClaim, upperRetain, noHolderYet, ourRetain, noLower, func(w *world) { w.Unhurried = true }}},
		{name: "one of two holders", edits: edits{noClaim, shared}, reads: upperClaim | below, step: plan.DeleteUpperVolume, writes: "pvc-uc"},
		{name: "one of two holders, deleted", edits: edits{noClaim, shared, volumeDeleted}, reads: above, step: plan.RemoveHolder,
			writes: "db record.holders.0.claim=sc record.holders.0.cluster=second record.holders.0.volume=sv -record.holders.1.claim -record.holders.1.cluster -record.holders.1.volume"},
		{name: "one of two holders of a retained disk, deleted", edits: edits{noClaim, shared, ourRetain, noLower, volumeDeleted}, reads: above | lowerClaim, step: plan.RemoveDiskHolder,
			writes: "disk-lc disk-record.holders.0.claim=sc disk-record.holders.0.cluster=second disk-record.holders.0.volume=sv " +
				"-disk-record.holders.1.claim -disk-record.holders.1.cluster -disk-record.holders.1.volume"},
		{name: "still Bound", edits: edits{func(w *world) { w.Claim = nil }}, state: plan.Releasing},
		{name: "disk kept", edits: edits{upperRetain, ourRetain, noLower, available}, state: plan.Retained},
		{name: "freed before its lower claim had gone", edits: edits{upperRetain, ourRetain, leaving, lowerDeleted, available},
			reads: above | below, step: plan.LetLowerClaimGo, writes: "db" + unprotects},
		{name: "policy Delete", edits: edits{ourRetain, noLower, available}, state: plan.Retained},
		{name: "disk gone", edits: edits{upperRetain, noLower, noDisk, available}, reads: below, step: plan.RecordDiskFate,
			writes: "pvc-uc lost=the lower volume that pvc-uc kept is gone, or is another claim's", reason: plan.ReasonLost},
	},
}

func build(all ...edits) *world {
	w := served()
	for _, some := range all {
		for _, edit := range some {
			edit(w)
		}
	}
	return w
}

func (r row) check(t *testing.T, base edits, next func(*world) plan.Decision) {
	w := build(base, r.edits)
	d := next(w)
	if textOf(t, *w) != textOf(t, *build(base, r.edits)) {
		t.Error("the plan changed its world")
	}
	rule := d.Step.Rule()
	if reads := rule.Reads &^ (rule.OrSeenDeleted & w.SeenDeleted()); reads != r.reads {
		t.Errorf("reads %b live, want %b", reads, r.reads)
	}
	if writes := describe(t, d, build(base)); d.Step != r.step || writes != r.writes {
		t.Errorf("\n got %q: %s\nwant %q: %s", d.Step, writes, r.step, r.writes)
	}
	if d.Notice.Reason != r.reason || strings.Contains(d.Notice.Message, "%!") {
		t.Errorf("says %+v, want reason %q", d.Notice, r.reason)
	}
	if r.step == plan.NoStep && d.State != r.state {
		t.Errorf("rests in state %d, want %d", d.State, r.state)
	}
}

func checkRows(t *testing.T, base edits, rows []row) {
	for _, r := range rows {
		t.Run(r.name, func(t *testing.T) { r.check(t, base, plan.Next) })
	}
}

func TestEachPhaseHasItsSteps(t *testing.T) {
	for phase := range plan.PhaseCount {
		if len(rows[phase]) == 0 {
			t.Errorf("phase %d has no row", phase)
		}
		var base edits
		if phase == plan.Projection {
			base = edits{projected}
		}
		for _, r := range rows[phase] {
			t.Run(r.name, func(t *testing.T) {
				for other, holds := range plan.Phases(build(base, r.edits)) {
					if holds != (plan.Phase(other) == phase) {
						t.Errorf("phase %d holds: %t, want only %d to", other, holds, phase)
					}
				}
				r.check(t, base, plan.Next)
			})
		}
	}
}

func TestHolderThatLeavesWithRetainChangesOnlyTheFormerPolicy(t *testing.T) {
	kept := edits{noClaim, upperRetain, shared, ourRetain, leaving, noLower, volumeDeleted, func(w *world) {
		w.Disk.Annotations[record.AnnDiskRecord] = `{"unknown":1,` + w.Disk.Annotations[record.AnnDiskRecord][1:]
		w.DiskRecord, _ = record.NewReader().Disk(w.Disk)
	}}
	row{reads: above, step: plan.KeepDisk, writes: "disk-lc -disk-record.formerPolicy"}.check(t, kept, plan.Next)
}

func TestEachStepHasARuleAndARow(t *testing.T) {
	tested := map[plan.Step]bool{}
	for _, some := range rows {
		for _, r := range some {
			tested[r.step] = true
		}
	}
	for step := plan.NoStep + 1; step < plan.StepCount; step++ {
		switch rule := step.Rule(); {
		case rule.Text == "" || rule.Verb == 0:
			t.Errorf("step %d is missing from the table of rules", step)
		case rule.Verb == record.Delete && rule.Reads&^rule.Object == 0:
			t.Errorf("step %d, to %s, needs no live read of the objects that it rests on", step, step)
		case !tested[step] && step < plan.MarkContent: // Package snapshot has the rows of the others.
			t.Errorf("step %d, to %s, has no row", step, step)
		}
	}
}
