package snapshot

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

type edits = []func(*world)

// ready is a snapshot that has been taken: content "uc" above, and snapshot "ls" and content "lc" below.
func ready() *world {
	w := &world{
		Settings: &plan.Settings{
			Owner: "edge", SnapshotClasses: map[string]string{"up": "down"},
			ServeNamespace: func(string) bool { return true }, MapNamespace: func(name string) string { return name },
		},
		source:       &pv{},
		upperCluster: "upper", lowerCluster: "lower", need: needsForGood,
		user:  &volumeSnapshot{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "nightly", UID: "us"}},
		upper: &content{ObjectMeta: metav1.ObjectMeta{Name: "above", UID: "uc", Finalizers: []string{boundProtection, record.ContentFinalizer}}},
		lower: &content{ObjectMeta: metav1.ObjectMeta{Name: "below", UID: "lc", Labels: map[string]string{record.LabelFormerPolicy: "Delete"}}},
	}
	up, down := &w.upper.Spec, &w.lower.Spec
	up.Ref, up.Policy, up.Driver, up.Class, up.Source.Volume = corev1.ObjectReference{Namespace: "ns", Name: "nightly", UID: "us"}, policyDelete, record.StandInDriver, "up", "pvc-1"
	w.record = &record.UpperContent{UID: "uc", LowerCluster: "lower", LowerNamespace: "ns", Driver: "driver", Handle: "data"}
	w.record.Take = record.Take{Content: "uc", Namespace: "ns", Snapshot: w.ownName().Name, Claim: "db", Disk: "disk"}
	w.record.Mark(&w.upper.ObjectMeta, w.Owner)
	w.own = newLowerSnapshot(w, "down")
	w.own.UID, w.own.Status.Content, w.first, w.ownContent = "ls", "below", w.own, w.lower
	down.Ref, down.Policy, down.Driver, down.Source.Volume = corev1.ObjectReference{Namespace: "ns", Name: w.own.Name, UID: "ls"}, policyRetain, "driver", "disk"
	w.lower.Status = contentStatus{Handle: "data", Ready: true, CreationTime: 1798210000123456789, RestoreSize: 1}
	holders(record.ContentHolder{Cluster: "upper", Name: "above", UID: "uc"})(w)
	w.upper.Status = w.lower.Status
	w.upper.Status.Handle = w.lowerHandle()
	return w
}

func holders(all ...record.ContentHolder) func(*world) {
	return func(w *world) {
		w.lowerRecord = &record.LowerContent{Holders: all}
		w.lowerRecord.Mark(&w.lower.ObjectMeta, w.Owner)
	}
}

func shared(w *world) {
	holders(append(w.holders(), record.ContentHolder{Cluster: "second", Name: "above", UID: "sc"})...)(w)
	w.keptByOthers = true
}

func unreported(w *world)  { w.upper.Status = contentStatus{} }
func noOwn(w *world)       { w.own, w.first, w.ownContent = nil, nil, nil }
func noLower(w *world)     { w.lower, w.lowerRecord, w.ownContent = nil, nil, nil }
func upperRetain(w *world) { w.upper.Spec.Policy = policyRetain }
func lowerRetain(w *world) { delete(w.lower.Labels, record.LabelFormerPolicy) }
func restored(w *world)    { w.upper.UID = "uc2" }

func unsecured(w *world) {
	w.lowerRecord, w.lower.Labels, w.lower.Annotations, w.lower.Spec.Policy = nil, nil, nil, policyDelete
}

func unmarked(w *world) { w.record, w.upper.Labels, w.upper.Annotations = nil, nil, nil }

func fresh(w *world) {
	for _, edit := range (edits{unreported, noOwn, noLower, unmarked}) {
		edit(w)
	}
	w.volume = &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pvc-1", Labels: map[string]string{record.LabelOwner: "edge"}}}
	w.volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "ns"}
	w.volumeRecord = &record.UpperVolume{LowerClaim: record.ClaimID{Namespace: "ns", Name: "db"}, LowerVolume: record.DiskID{Name: "lv", Handle: "disk"}}
}

func deleted(w *world) {
	w.upper.DeletionTimestamp = new(metav1.Unix(1, 0))
	metav1.SetMetaDataAnnotation(&w.upper.ObjectMeta, annBeingDeleted, "yes")
}

func unneeded(w *world) { w.need = noNeed }

func unasked(w *world) { delete(w.upper.Annotations, annBeingDeleted) }

func lowerDeleted(w *world)    { w.lower.DeletionTimestamp = new(metav1.Unix(1, 0)) }
func lowerSaysDelete(w *world) { w.lower.Spec.Policy = policyDelete }

func undone(w *world) {
	w.lower.Spec.Policy, w.lower.Annotations[annBeingDeleted] = policyDelete, "yes"
}

func aliased(w *world) {
	noOwn(w)
	w.alias = reach(w).Object.(*content)
}

func aliasBound(w *world) {
	aliased(w)
	w.own, w.ownContent = reach(w).Object.(*volumeSnapshot), w.alias
	w.alias.Spec.Ref.UID = "as"
}

func aliasUsedUp(w *world) {
	aliasBound(w)
	noOwn(w)
}

func aliasAbandoned(w *world) { w.alias.Annotations[annBeingDeleted] = "yes" }

// takenAgain is a lower snapshot that was created again from its manifest, and so has later data.
func takenAgain(w *world) {
	w.first, w.ownContent = nil, &content{ObjectMeta: metav1.ObjectMeta{Name: "later"}}
	w.own.UID, w.own.Status.Content = "ls2", "later"
}

// staleWrite is a stock program that puts back the annotations from before a change.
func staleWrite(change func(*world)) func(*world) {
	return func(w *world) {
		annotations, stored := maps.Clone(w.lower.Annotations), cmp.Or(w.lowerRecord, &record.LowerContent{})
		change(w)
		w.lower.Annotations, w.lowerRecord = annotations, stored
	}
}

func secured(w *world) { w.lower, w.lowerRecord = ready().lower, ready().lowerRecord }

func byHandle(handle string) func(*world) {
	return func(w *world) {
		w.upper.Name, w.upper.UID, w.upper.Spec.Source.Volume, w.upper.Spec.Source.Snapshot = "back", "bc", "", cmp.Or(handle, w.upper.Status.Handle)
		unreported(w)
		unmarked(w)
		noOwn(w)
	}
}

// row is a world, as edits of a ready snapshot. writes must be part of the step's patch or object.
type row struct {
	name   string
	edits  edits
	step   plan.Step
	writes string
	state  plan.State
	reason string
}

var rows = map[phase][]row{
	anothers: {
		{name: "by its handle", edits: edits{byHandle("other/below/x")}, state: plan.NotOurs},
		{name: "by its volume", edits: edits{fresh, func(w *world) { w.volume.Labels[record.LabelOwner] = "other" }}, state: plan.NotOurs},
	},
	unowned: {
		{name: "the lower driver's handle", edits: edits{byHandle("data")}, step: plan.ReportStatus, writes: "no syncer has made", reason: reasonFailed},
		{name: "volume gone, deleted", edits: edits{fresh, deleted, func(w *world) { w.volume = nil }}, step: plan.LetUnmarkedContentGo, writes: `"finalizers":null`},
		{name: "retired", edits: edits{func(w *world) { w.upper.Annotations[record.AnnRetiredBy] = "edge" }}, state: plan.NotOurs},
	},
	damaged:      {{name: "deleted", edits: edits{deleted, func(w *world) { w.damage = errors.New("unreadable") }}, state: plan.Lost, reason: plan.ReasonDamagedRecord}},
	unavailable:  {{name: "new", edits: edits{fresh, func(w *world) { w.unavailable = errors.New("no CRD") }}, step: plan.ReportStatus, writes: "no CRD", reason: reasonFailed}},
	wrongCluster: {{name: "deleted", edits: edits{deleted, noOwn, noLower, func(w *world) { w.lowerCluster = "other" }}, state: plan.Lost, reason: reasonLost}},
	untaken: {
		{name: "new", edits: edits{fresh}, step: plan.MarkContent, writes: `\"claim\":\"db\",\"disk\":\"disk\"`},
		{name: "not protected yet", edits: edits{fresh, func(w *world) { w.upper.Finalizers = nil }}, state: plan.Pending},
		{name: "no disk yet", edits: edits{fresh, func(w *world) { w.volumeRecord.LowerVolume = record.DiskID{} }}, state: plan.Pending, reason: plan.ReasonWaiting},
		{name: "class not mapped", edits: edits{fresh, func(w *world) { w.upper.Spec.Class = "x" }}, step: plan.ReportStatus, writes: "SnapshotClasses", reason: reasonFailed},
		{name: "another namespace's volume", edits: edits{fresh, func(w *world) { w.upper.Spec.Ref.Namespace = "x" }}, step: plan.ReportStatus, writes: "serves no volume", reason: reasonFailed},
	},
	taking: {
		{name: "marked", edits: edits{unreported, noOwn, noLower}, step: plan.TakeSnapshot, writes: `{"persistentVolumeClaimName":"db"},"volumeSnapshotClassName":"down"`},
		{name: "source gone", edits: edits{unreported, noOwn, noLower, func(w *world) { w.source = nil }}, step: plan.ReportStatus, writes: "ns/db is gone", reason: reasonFailed},
		{name: "source gone since", edits: edits{unreported, noLower, func(w *world) { w.source = nil }}, step: plan.DeleteLowerSnapshot, writes: `"uid":"ls"`},
		{name: "a copy takes none", edits: edits{unreported, noOwn, noLower, restored}, step: plan.ReportStatus, writes: "is a copy", reason: reasonFailed},
		{name: "waiting", edits: edits{unreported, noLower}, state: plan.Pending},
		{name: "lower error", edits: edits{unreported, noLower, func(w *world) { w.own.Status.Error.Message = "no class" }}, step: plan.ReportStatus, writes: "no class", reason: reasonFailed},
		{name: "the sidecar is at work", edits: edits{unreported, unsecured, func(w *world) { w.lower.Annotations = map[string]string{annBeingCreated: "yes"} }}, state: plan.Pending},
		{name: "the driver's error", edits: edits{unreported, unsecured, func(w *world) { w.lower.Status = contentStatus{Error: failure{Message: "full"}} }}, step: plan.ReportStatus, writes: `full","time":"`, reason: reasonFailed},
		{name: "lower content deleted", edits: edits{unreported, unsecured, lowerDeleted},
			step: plan.ReportStatus, writes: "was deleted", reason: reasonFailed},
		{name: "another disk", edits: edits{unreported, unsecured, func(w *world) { w.lower.Spec.Source.Volume = "x" }}, step: plan.ReportStatus, writes: "another disk", reason: reasonFailed},
	},
	missing: {
		{name: "gone", edits: edits{noOwn, noLower}, step: plan.ReportLoss, writes: `"readyToUse":false`, reason: reasonLost},
		{name: "other data under its name", edits: edits{func(w *world) { w.lower.Status.Handle = "x" }}, step: plan.ReportLoss, writes: `"readyToUse":false`, reason: reasonLost},
		{name: "a stranger's content", edits: edits{byHandle(""), unsecured}, step: plan.ReportLoss, writes: "no snapshot of ours", reason: reasonLost},
		{name: "being destroyed", edits: edits{byHandle(""), func(w *world) { w.lower.DeletionTimestamp = new(metav1.Unix(1, 0)) }}, step: plan.ReportLoss, writes: "no snapshot of ours", reason: reasonLost},
	},
	idle: {
		{name: "first", edits: edits{unneeded}, step: plan.DeleteLowerSnapshot, writes: `"uid":"ls"`},
		{name: "second", edits: edits{unneeded, noOwn}, step: plan.RemoveContentHolder, writes: `\"self\":\"below\"}`},
		{name: "at rest", edits: edits{unneeded, noOwn, holders()}, state: plan.Bound},
		{name: "its data has gone", edits: edits{unneeded, noOwn, noLower}, step: plan.ReportLoss, writes: `"readyToUse":false`},
	},
	serving: {
		{name: "needed again", edits: edits{noOwn, holders()}, step: plan.RetainContent, writes: `\"uid\":\"uc\"}]`},
		{name: "only a restore needs it", edits: edits{unneeded, func(w *world) { w.restores = []string{"ns/copy"} }}, state: plan.Bound},
		{name: "another mode is allowed", edits: edits{func(w *world) { w.upper.Annotations[annModeChange] = "true" }}, step: plan.AllowModeChange, writes: `mode-change":"true"`},
		{name: "a snapshotter on each node", edits: edits{noOwn, func(w *world) { w.lower.Labels[labelManagedBy] = "n1" }}, step: plan.CreateAlias, writes: `managed-by":"n1"`},
		{name: "alias fails", edits: edits{aliasBound, func(w *world) { w.alias.Status.Error.Message = "no" }}, state: plan.Bound, reason: reasonFailed},
		{name: "converged", state: plan.Bound},
		{name: "taken", edits: edits{unreported, unsecured}, step: plan.RetainNewContent, writes: `"tandem.internal/former-policy":"Delete"`},
		{name: "the data's handle is not on record", edits: edits{unreported, func(w *world) { w.record.Handle = ""; w.record.Mark(&w.upper.ObjectMeta, w.Owner) }}, step: plan.MarkContent, writes: `\"handle\":\"data\"`},
		{name: "secured", edits: edits{unreported}, step: plan.ReportStatus, writes: `"creationTime":1798210000123456789,"restoreSize":1,"readyToUse":true,"error":null`},
		{name: "marks removed below", edits: edits{unsecured}, step: plan.RetainContent, writes: `"labels":{"tandem.internal/disk-owner":"edge","tandem.internal/record-digest":`},
		{name: "first record overwritten", edits: edits{unsecured, staleWrite(secured)}, step: plan.RetainContent, writes: `\"uid\":\"uc\"}]}"}}}`},
		{name: "a holder overwritten", edits: edits{staleWrite(shared)}, step: plan.RetainContent, writes: `"tandem.internal/former-policy":null`},
		{name: "lower snapshot taken again", edits: edits{takenAgain}, state: plan.Bound, reason: plan.ReasonNameTaken},
		{name: "lower snapshot going", edits: edits{func(w *world) { w.own.DeletionTimestamp = new(metav1.Unix(1, 0)) }}, state: plan.Bound, reason: plan.ReasonDeletedBelow},
		{name: "lower namespace not watched", edits: edits{noOwn, func(w *world) { w.LowerScope = "other" }}, state: plan.Bound, reason: plan.ReasonUnservable},
		{name: "alias bound", edits: edits{aliasBound}, state: plan.Bound},
		{name: "alias of other data", edits: edits{aliasBound, func(w *world) { w.alias.Spec.Source.Snapshot = "x" }}, state: plan.Bound, reason: plan.ReasonNameTaken},
		{name: "alias gone", edits: edits{aliasBound, func(w *world) { w.alias, w.ownContent = nil, nil }}, step: plan.CreateAlias, writes: `"snapshotHandle":"data"`},
		{name: "restored", edits: edits{restored}, step: plan.MarkContent, writes: `\"uid\":\"uc2\"`},
		{name: "taken in another namespace", edits: edits{func(w *world) { w.upper.Spec.Ref.Namespace = "new" }}, step: plan.MarkContent, writes: `\"lowerNamespace\":\"new\"`},
		{name: "brought back", edits: edits{byHandle("")}, step: plan.MarkContent, writes: `"tandem.internal/owner":"edge"`},
		{name: "deleted under its snapshot", edits: edits{deleted, unasked}, state: plan.Bound},
		{name: "lower snapshot gone", edits: edits{noOwn}, step: plan.CreateAlias, writes: `"deletionPolicy":"Retain","driver":"driver","source":{"snapshotHandle":"data"}`},
		{name: "lower namespace gone", edits: edits{noOwn, func(w *world) { w.namespaceMissing = true }}, step: plan.CreateNamespace},
		{name: "alias made", edits: edits{aliased}, step: plan.BindAlias, writes: `"volumeSnapshotContentName":"tandem-`},
		{name: "alias used up", edits: edits{aliasUsedUp}, step: plan.AbandonAlias, writes: "being-deleted"},
		{name: "alias abandoned", edits: edits{aliasUsedUp, aliasAbandoned}, step: plan.DeleteAlias, writes: `"snapshotHandle":"data"`},
		{name: "alias set to Delete", edits: edits{aliased, func(w *world) { w.alias.Spec.Policy = policyDelete }}, step: plan.RetainContent, writes: `{"spec":{"deletionPolicy":"Retain"}}`},
	},
	released: {
		{name: "before anything", edits: edits{fresh, deleted, func(w *world) { w.unavailable = errors.New("no CRD") }}, step: plan.LetUnmarkedContentGo, writes: `"finalizers":null`},
		{name: "upper record overwritten", edits: edits{fresh, deleted, func(w *world) { w.upper.Labels = ready().upper.Labels }}, step: plan.MarkContent, writes: `\"disk\":\"disk\"`},
		{name: "a holder overwritten", edits: edits{deleted, noOwn, staleWrite(shared)}, step: plan.RetainContent, writes: `"tandem.internal/former-policy":null`},
		{name: "another content has the handle", edits: edits{deleted, func(w *world) { w.awaited = "other" }}, state: plan.Releasing, reason: plan.ReasonWaiting},
		{name: "lower snapshot of other data stays", edits: edits{deleted, takenAgain}, step: plan.RestoreContentPolicy, writes: `"deletionPolicy":"Delete"`},
		{name: "of another disk", edits: edits{unreported, unsecured, deleted, func(w *world) { w.lower.Spec.Source.Volume = "x" }}, step: plan.DeleteLowerSnapshot, writes: `"uid":"ls"`},
		{name: "alias set to Delete", edits: edits{aliasBound, deleted, func(w *world) { w.alias.Spec.Policy = policyDelete }}, step: plan.RetainContent, writes: `{"spec":{"deletionPolicy":"Retain"}}`},
		{name: "alias", edits: edits{aliasUsedUp, aliasAbandoned, deleted}, step: plan.DeleteAlias, writes: `"snapshotHandle":"data"`},
		{name: "lower content set to Delete", edits: edits{deleted, upperRetain, func(w *world) { w.lower.Spec.Policy = policyDelete }}, step: plan.RetainContent, writes: `"deletionPolicy":"Retain"`},
		{name: "while being taken", edits: edits{unreported, unsecured, deleted}, step: plan.DeleteLowerSnapshot, writes: `"uid":"ls"`},
		{name: "while being taken, with Retain", edits: edits{unreported, unsecured, deleted, upperRetain}, step: plan.RetainNewContent, writes: `"deletionPolicy":"Retain"`},
		{name: "a copy, before the marks", edits: edits{unreported, unsecured, deleted, restored}, step: plan.RetainNewContent, writes: `"deletionPolicy":"Retain"`},
		{name: "first", edits: edits{deleted}, step: plan.DeleteLowerSnapshot, writes: `"uid":"ls"`},
		{name: "a restore is unfinished", edits: edits{deleted, func(w *world) { w.restores = []string{"ns/copy"} }}, state: plan.Releasing, reason: plan.ReasonWaiting},
		{name: "a restore has lost its lower snapshot", edits: edits{deleted, noOwn, func(w *world) { w.restores = []string{"ns/copy"} }}, step: plan.CreateAlias, writes: `"snapshotHandle":"data"`},
		{name: "second", edits: edits{deleted, noOwn}, step: plan.RestoreContentPolicy, writes: `"deletionPolicy":"Delete"`},
		{name: "third", edits: edits{deleted, noOwn, undone}, step: plan.DestroyContent, writes: `"uid":"lc"`},
		{name: "last", edits: edits{deleted, noOwn, noLower}, step: plan.LetContentGo, writes: `"finalizers":null`},
		{name: "a late Retain", edits: edits{deleted, noOwn, undone, upperRetain}, step: plan.RetainContent, writes: `"deletionPolicy":"Retain"`},
		{name: "taken in another namespace", edits: edits{deleted, upperRetain, func(w *world) { w.own, w.ownContent = nil, nil }}, step: plan.DeleteLowerSnapshot, writes: `"uid":"ls"`},
		{name: "upper Retain", edits: edits{deleted, noOwn, upperRetain}, step: plan.RemoveContentHolder, writes: `\"self\":\"below\"}`, reason: reasonRetained},
		{name: "lower Retain", edits: edits{deleted, noOwn, lowerRetain}, step: plan.RemoveContentHolder, writes: `\"self\":\"below\"}`, reason: reasonRetained},
		{name: "nobody asked", edits: edits{deleted, unasked, noOwn, func(w *world) { w.user = nil }}, step: plan.RemoveContentHolder, writes: `\"self\":\"below\"}`, reason: reasonRetained},
		{name: "one of two", edits: edits{deleted, noOwn, shared}, step: plan.RemoveContentHolder, writes: `\"uid\":\"sc\"}]`},
		{name: "one of two, with Retain", edits: edits{deleted, noOwn, shared, upperRetain}, step: plan.RemoveContentHolder, writes: `\"uid\":\"sc\"}]`},
		{name: "after a holder that retained", edits: edits{deleted, noOwn, func(w *world) { w.lowerRecord.Holders[0].Keeps = true }}, step: plan.RemoveContentHolder, writes: `"tandem.internal/former-policy":null`, reason: reasonRetained},
		{name: "the lower snapshot holds a deleted content", edits: edits{deleted, upperRetain, func(w *world) { w.lower.DeletionTimestamp = new(metav1.Unix(1, 0)) }}, step: plan.RemoveContentHolder},
		{name: "the watch has not shown the deletion", edits: edits{deleted, func(w *world) { w.watchIsBehind = true }},
			state: plan.Releasing},
		{name: "deleted below, first", edits: edits{deleted, lowerDeleted}, step: plan.RemoveContentHolder, writes: "disk-record"},
		{name: "deleted below, last", edits: edits{deleted, lowerDeleted, holders()}, step: plan.LetContentGo, writes: `"finalizers":null`},
		{name: "deleted below, and set to Delete", edits: edits{deleted, lowerDeleted, lowerSaysDelete},
			step: plan.RetainContent, writes: `"deletionPolicy":"Retain"`},
		{name: "deleted below, and its snapshot by force", edits: edits{deleted, noOwn, lowerDeleted, lowerSaysDelete},
			step: plan.RestoreContentPolicy, writes: "being-deleted"},
		{name: "only the alias names the data", edits: edits{aliasBound, deleted, noLower}, step: plan.LetContentGo, writes: `"finalizers":null`},
		{name: "no holder, with Retain", edits: edits{deleted, noOwn, restored, upperRetain}, step: plan.LetContentGo, writes: `"finalizers":null`},
		{name: "no holder, with Delete", edits: edits{deleted, noOwn, holders()}, step: plan.RestoreContentPolicy, writes: `"deletionPolicy":"Delete"`},
		{name: "first seen when deleted", edits: edits{byHandle(""), deleted}, step: plan.MarkContent, writes: `"tandem.internal/owner":"edge"`},
	},
}

func TestEachPhaseHasItsSteps(t *testing.T) {
	tested := map[plan.Step]bool{}
	for phase := range phaseCount {
		if len(rows[phase]) == 0 {
			t.Errorf("phase %d has no row", phase)
		}
		for _, r := range rows[phase] {
			w := ready()
			for _, edit := range r.edits {
				edit(w)
			}
			d := next(w)
			writes := d.Patch
			if writes == "" {
				text, err := json.Marshal(d.Object)
				if writes = string(text); err != nil {
					t.Fatal(err)
				}
			}
			tested[d.Step] = true
			if phaseOf(w) != phase || d.Step != r.step || !strings.Contains(writes, r.writes) || d.Notice.Reason != r.reason || d.Step == plan.NoStep && d.State != r.state {
				t.Errorf("%s: got phase %d, step %q, state %d, %+v and %s", r.name, phaseOf(w), d.Step, d.State, d.Notice, writes)
			}
		}
	}
	for step := plan.MarkContent; step <= plan.LetUnmarkedContentGo; step++ {
		if !tested[step] {
			t.Errorf("step %d, to %s, has no row", step, step)
		}
	}
}

func TestDroppingAHolderLeavesARetainForGoodAsItIs(t *testing.T) {
	for _, keeps := range []bool{false, true} {
		w := ready()
		holders(w.holders()[0], record.ContentHolder{Cluster: "second", Keeps: keeps})(w)
		(&gatherer{Settings: w.Settings, records: record.NewReader()}).dropFrom(w.lower, "second")
		var err error
		if w.lowerRecord, err = record.NewReader().LowerContent(w.lower); err != nil {
			t.Fatal(err)
		}
		if deleted(w); len(w.holders()) != 1 || w.destroys() == keeps {
			t.Errorf("after a holder with keeps=%t, the holders are %+v, and destroys is %t", keeps, w.holders(), w.destroys())
		}
	}
}
