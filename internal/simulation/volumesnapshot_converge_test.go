package simulation

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

// giveUpOnSnapshots deletes each snapshot that cannot be taken, since it keeps its claim from being deleted. One whose
// volume has a disk in use must be ready.
func (s *sim) giveUpOnSnapshots() {
	top := s.tops[0]
	for _, upper := range top.Contents() {
		v, user := top.volumes[upper.Spec.Source.Volume], top.VolumeSnapshot(upper.Spec.Ref.Namespace, upper.Spec.Ref.Name)
		if upper.Status.Ready || terminating(upper) || user == nil || v == nil || v.disk == nil {
			continue
		}
		if claim := top.claimOf(top.Volume(v.name)); claim != nil && s.usable(claim) && claim.Namespace == user.Namespace &&
			!s.excused("disk bound again", v.disk.madeFor != v.disk.last) && !s.meddledWith(v.site) {
			s.failf("upper %s is not ready, and its volume has a disk", describe(upper))
		}
	}
	for _, user := range top.VolumeSnapshots() {
		if !user.Status.Ready && !terminating(user) {
			s.remove(top, fakecluster.Snapshots, user)
		}
	}
	for _, claim := range top.Claims() {
		if from := top.VolumeSnapshot(claim.Namespace, fakecluster.RestoredFrom(claim)); from != nil && terminating(from) && claim.Spec.VolumeName == "" {
			s.deleteClaim(top, claim) // It keeps its snapshot from being deleted, and is refused.
		}
	}
	s.drain()
	s.sleep(time.Minute)
	s.drain()
	if slices.ContainsFunc(top.Contents(), func(c *content) bool { return terminating(c) }) {
		s.sleep(time.Hour) // A new content that waits for its snapshot keeps the data for so long.
		s.drain()
	}
	s.eachClaim(s.placeWhereItFits)
	s.drain()
}

// meddledWith reports whether a site has a lower snapshot that a stranger has deleted, or made again.
func (s *sim) meddledWith(site *site) bool {
	return s.excused("snapshot meddled with", slices.ContainsFunc(site.lower.VolumeSnapshots(), func(lower *volumeSnapshot) bool {
		return s.spoilt[site.lower.name+"/"+lower.Name] && (terminating(lower) || lower.Spec.Source.Claim != "")
	}))
}

// checkSnapshots restores each snapshot that is ready, and checks that no data is left that nobody is told of.
func (s *sim) checkSnapshots() {
	top := s.tops[0]
	for _, upper := range top.Contents() {
		user, d := top.VolumeSnapshot(upper.Spec.Ref.Namespace, upper.Spec.Ref.Name), s.shots[handleOf(upper)]
		bound := user != nil && user.UID == upper.Spec.Ref.UID
		switch {
		case terminating(upper) && !bound:
			s.failf("upper %s is never let go", describe(upper))
		case d == nil || d.givenUp || terminating(upper):
		case !upper.Status.Ready:
			s.failf("upper %s is not ready, and its data exists", describe(upper))
		case bound && !terminating(user) && !s.meddledWith(d.site):
			s.checkRestorable(user, d)
		}
	}
	for _, handle := range slices.Sorted(maps.Keys(s.shots)) {
		d := s.shots[handle]
		switch listed := slices.ContainsFunc(d.site.replicas[0].process.SnapshotOrphans(), func(o syncer.SnapshotOrphan) bool { return o.Handle == handle }); {
		case d.givenUp:
		case d.data().Destroyed:
			s.failf("the data of snapshot %s is destroyed, and nobody asked", handle)
		case listed:
			s.count("kept snapshot listed")
		case !slices.ContainsFunc(top.Contents(), func(c *content) bool { return handleOf(c) == handle }):
			s.failf("snapshot %s is kept, and no content or report has it", handle)
		}
	}
}

func (s *sim) checkRestorable(from *volumeSnapshot, d *shot) {
	top, name := s.tops[0], fmt.Sprint("last-", s.step)
	s.restoreSnapshot(from, name, "shared", "1Ti") // No free volume is that large.
	s.drain()
	s.sleep(time.Second)
	s.drain()
	claim := top.Claim(from.Namespace, name)
	if !bound(claim) {
		s.failf("upper %s is not restored", describe(claim))
		return
	}
	s.schedulePod(top, claim)
	s.drain()
	if p := s.podOf(claim); p == nil || !bound(d.site.lower.again(p.lower)) {
		s.failf("upper %s gets no disk", describe(claim))
	} else if disk, _ := s.storageOf(d.site.lower.Volume(d.site.lower.again(p.lower).Spec.VolumeName).Spec.CSI.VolumeHandle); disk.Content != d.data().Content {
		s.failf("upper %s finds %q, and its snapshot has %q", describe(claim), disk.Content, d.data().Content)
	}
	s.count("snapshot read")
}
