package simulation

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/internal/fakecluster"
)

// Keys of the stored format, by which a person too would tell what belongs together.
const (
	keyOwner       = "tandem.internal/owner"
	keyUpperVolume = "tandem.internal/upper-volume"
	keyRecord      = "tandem.internal/record"
	keyLost        = "tandem.internal/lost"
	keyFinalizer   = "tandem.internal/lower-claim"
)

// storedRecord is the part of the three kinds of record that names other objects.
type storedRecord struct {
	UpperClaim, LowerClaim, LowerVolume struct {
		Namespace, Name string
		UID             types.UID
	}
}

func recordOf(obj metav1.Object) (record storedRecord) {
	if text := obj.GetAnnotations()[keyRecord]; text != "" {
		_ = json.Unmarshal([]byte(text), &record) // One that cannot be read names nothing.
	}
	return record
}

// ledger is who did what, as the clusters saw it. An object is a syncer's because its client created it, not because
// of its marks.
type ledger struct {
	volumes     map[string]*volume
	lowerClaims map[types.UID]*lowerClaim
	disks       map[string]*disk // By lower volume.
	// justDestroyed is the disks whose volumes have yet to be deleted.
	justDestroyed []*disk
	// These are by upper claim.
	handedBack, wandered, hadPod map[types.UID]bool
}

func newLedger() ledger {
	return ledger{
		volumes: map[string]*volume{}, lowerClaims: map[types.UID]*lowerClaim{}, disks: map[string]*disk{},
		handedBack: map[types.UID]bool{}, wandered: map[types.UID]bool{}, hadPod: map[types.UID]bool{},
	}
}

// volume is an upper volume. Its site is nil if the upper cluster made it.
type volume struct {
	// stale is set if a syncer that started from old lists made it.
	stale bool
	name  string
	site  *site
	// disk is set for good once the volume has named one, or a pod has used one.
	disk *disk
	// data is what was last written, and writer the claim that it was written through.
	data   string
	writer types.UID
	// deletedEarly is set if a user deleted it before its claim was bound.
	deletedEarly bool
	// shown is the volume as its API server last gave it to the syncer, if that has written nothing about it since.
	// What users do between such an answer and the next write may come too late.
	shown shown
}

type shown struct{ discards, abandoned bool }

// lowerClaim is a lower claim that a syncer created.
type lowerClaim struct {
	*pvc
	site *site
	// volume is the upper volume's name, and upper the claim, that it was made for.
	volume string
	upper  storedRecord
	start  int // Which of the site's starts made it.

	published      bool // An upper volume has named it.
	moved          bool // Its upper claim has been placed elsewhere, or handed back.
	stale          bool // It was made from informers that began in the past.
	sabotaged      bool // A stranger deleted it.
	deletedUnbound bool // The syncer deleted it before it was bound.
	diskWasLate    bool // And nobody could have expected a disk just then.
	shownAlive     bool // Like volume.shown.
	// givenUp is why the syncer was allowed to let its disk be destroyed, if it did so and was.
	givenUp string
}

// disk is one that was made for a syncer's lower claim.
type disk struct {
	name, handle string
	madeFor      *lowerClaim
	// retainedBy is the client that last set Retain.
	retainedBy string
	destroyed  bool
	named      bool // An upper volume has named it.
}

// observe is called after every change to a cluster.
func (s *sim) observe(c *cluster, change fakecluster.Change) {
	c.busy = true
	if change.New == nil {
		s.logf("%s in %s removes %s", change.Client, c.name, described{change.Old})
	} else {
		s.logf("%s in %s writes %s", change.Client, c.name, described{change.New})
	}
	var by *site
	for _, site := range s.sites {
		if change.Client == site.owner {
			by = site
		}
	}
	oldClaim, _ := change.Old.(*pvc)
	claim, _ := change.New.(*pvc)
	oldVolume, _ := change.Old.(*pv)
	volume, _ := change.New.(*pv)
	switch {
	case c == s.upper && change.Resource == fakecluster.Claims:
		s.upperClaimChanged(by, oldClaim, claim)
	case c == s.upper && change.Resource == fakecluster.Volumes:
		s.upperVolumeChanged(by, oldVolume, volume)
	case change.Resource == fakecluster.Claims:
		s.lowerClaimChanged(by, change.Client, oldClaim, claim)
	case change.Resource == fakecluster.Volumes:
		s.lowerVolumeChanged(by, change.Client, oldVolume, volume)
	case by != nil && (c == s.upper || change.Resource != fakecluster.Namespaces || change.Old != nil):
		s.failf("%s changed %s in %s", by.owner, change.Resource, c.name)
	}
}

// answered notes what a live read has shown a syncer.
func (s *sim) answered(site *site, c *call) {
	switch in := c.link.cluster; {
	case in == s.upper && c.Resource == fakecluster.Volumes:
		if v := s.volumes[c.Name]; v != nil && v.site == site {
			v.shown = s.show(in.Volume(c.Name))
		}
	case in == site.lower && c.Resource == fakecluster.Claims:
		if claim := in.Claim(c.Namespace, c.Name); claim != nil && s.lowerClaims[claim.UID] != nil {
			s.lowerClaims[claim.UID].shownAlive = alive(claim)
		}
	}
}

func (s *sim) show(volume *pv) shown {
	if volume == nil || retained(volume) {
		return shown{}
	}
	return shown{discards: true, abandoned: volume.Status.Phase == corev1.VolumeReleased && volume.Spec.ClaimRef != nil && s.upper.claimOf(volume) == nil}
}

// wrote ends the worth of the answers that a syncer has had about a volume.
func (s *sim) wrote(site *site, name string) {
	if v := s.volumes[name]; v != nil && v.site == site {
		v.shown = shown{}
	}
	for _, lower := range s.lowerClaims {
		lower.shownAlive = lower.shownAlive && (lower.site != site || lower.volume != name)
	}
}

func (s *sim) forgetAnswers(site *site) {
	for name := range s.volumes {
		s.wrote(site, name)
	}
}

// upperClaimOf returns the upper claim that a lower one was made for, or nil if that has gone.
func (s *sim) upperClaimOf(lower *lowerClaim) *pvc {
	id := lower.upper.UpperClaim
	if claim := s.upper.Claim(id.Namespace, id.Name); claim != nil && claim.UID == id.UID {
		return claim
	}
	return nil
}

// present returns a lower claim as it is now, or nil.
func (l *lowerClaim) present() *pvc {
	if claim := l.site.lower.Claim(l.Namespace, l.Name); claim != nil && claim.UID == l.UID {
		return claim
	}
	return nil
}
