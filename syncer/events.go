package syncer

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
)

// The reasons of our Events, each explained in docs/events.md. A claim that is served without trouble gets none.
const (
	reasonWaiting       = "WaitingForLowerCluster"
	reasonUnservable    = "Unservable"
	reasonNameTaken     = "LowerNameTaken"
	reasonRefused       = "RequestRefused"
	reasonRequestFailed = "RequestFailed"
	reasonDeletedBelow  = "DeletedBelow"
	reasonLost          = "VolumeLost"
	reasonRecovered     = "VolumeRecovered"
	reasonRetained      = "VolumeRetained"
	reasonOrphaned      = "Orphaned"
	reasonOrphanDeleted = "OrphanDeleted"
	reasonDamagedRecord = "DamagedRecord"
)

// notice is an Event to record.
type notice struct{ kind, reason, message string }

// warning is a Warning Event of the lower cluster on its way up.
type warning struct {
	notice
	// id is the same for each repeat of one lower Event.
	id string
}

// reports is what was and is to be said about one volume. Most never need one. The tracker's mutex guards it.
type reports struct {
	// said holds digests of the notices since all was last well, and relayed the ids of warnings.
	said, relayed []string
	pending       []warning
}

// maxReports bounds each list of a reports, against a lower cluster that words every warning anew.
const maxReports = 32

func (tr *track) reporting() *reports {
	if tr.reports == nil {
		tr.reports = &reports{}
	}
	return tr.reports
}

// addNew appends id unless the list has it.
func addNew(list *[]string, id string) bool {
	if slices.Contains(*list, id) {
		return false
	}
	*list = append((*list)[max(0, len(*list)-maxReports+1):], id)
	return true
}

// afterRecovery forgets the notices, so that the same trouble is reported again if it comes back.
func (r *reports) afterRecovery() *reports {
	if r == nil || len(r.relayed)+len(r.pending) == 0 {
		return nil
	}
	r.said = nil
	return r
}

// report records a notice once, on the claim if there is one to tell and otherwise on the volume.
func (p *pass) report(w *world, s state, n notice) {
	if n == (notice{}) {
		return
	}
	var isNew bool
	p.tracker.update(p.name, func(tr *track) { isNew = addNew(&tr.reporting().said, digest(n.reason, n.message)) })
	if !isNew {
		return
	}
	about := volumeRef(p.name, w.volume)
	if w.claim != nil && s != stateOrphan && (w.record == nil || w.inUse()) {
		about = idOf(w.claim).ref()
	}
	p.recorder.Event(about, n.kind, n.reason, n.message)
}

// volumeRef refers to an upper volume, which need not exist.
func volumeRef(name string, volume *pv) *corev1.ObjectReference {
	ref := &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolume", Name: name}
	if volume != nil {
		ref.UID = volume.UID
	}
	return ref
}

func (p *pass) relayWarnings(w *world) {
	var fresh []warning
	p.tracker.update(p.name, func(tr *track) {
		if r := tr.reports; r != nil {
			fresh, r.pending = slices.DeleteFunc(r.pending, func(x warning) bool { return !addNew(&r.relayed, x.id) }), nil
		}
	})
	for _, x := range fresh {
		p.report(w, statePending, x.notice)
	}
}

// startRecorder makes a recorder unless the host gave one.
func (s *Syncer) startRecorder(ctx context.Context) (stop func()) {
	if s.recorder = s.options.Recorder; s.recorder != nil {
		return func() {}
	}
	broadcaster := record.NewBroadcaster(record.WithContext(context.WithoutCancel(ctx)))
	broadcaster.StartRecordingToSink(&typedcore.EventSinkImpl{Interface: s.upper.Client.CoreV1().Events("")})
	s.recorder = broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: fieldManager, Host: s.options.Owner})
	return broadcaster.Shutdown
}
