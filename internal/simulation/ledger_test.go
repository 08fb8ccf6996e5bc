package simulation

import (
	"cmp"
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/internal/fakecluster"
)

// Keys of the stored format, by which a person too would tell what belongs together.
const (
	keyPrefix          = "tandem.internal/"
	keyOwner           = keyPrefix + "owner"
	keyDiskOwner       = keyPrefix + "disk-owner"
	keyUpperVolume     = keyPrefix + "upper-volume"
	keyRecord          = keyPrefix + "record"
	keyLost            = keyPrefix + "lost"
	keyProjectedTo     = keyPrefix + "projected-to"
	keyServedBy        = keyPrefix + "served-by"
	keyVolumeFinalizer = keyPrefix + "lower-claim"
	keyClaimFinalizer  = keyPrefix + "holder"
)

// storedRecord is the part of a record that names other objects.
type storedRecord struct {
	UpperClaim, LowerClaim, LowerVolume reference
	Class                               *string
	Retain                              bool
	// Holders is only shown in the steps. No check may read it: it is the proof that the checks put to the test.
	Holders []struct{ Cluster, Volume, Claim string }
}

type reference struct {
	Namespace, Name, Handle string
	UID                     types.UID
}

func recordOf(obj metav1.Object) (record storedRecord) {
	if text := obj.GetAnnotations()[keyRecord]; text != "" {
		_ = json.Unmarshal([]byte(text), &record) // One that cannot be read names nothing.
	}
	return record
}

// ledger is who did what, as the clusters saw it. An object is a syncer's because its client created it, not because
// of its marks. No restore takes the ledger back.
type ledger struct {
	lowerClaims map[types.UID]*lowerClaim
	disks       map[string]*disk     // By handle.
	offers      map[types.UID]offers // By lower claim.
	// justDestroyed is the disks whose volumes have yet to be deleted.
	justDestroyed []*disk
	// These are by upper claim. sources is the volumes that a clone may be filled from.
	handedBack, wandered map[types.UID]bool
	sources              map[types.UID][]string
	projectedTo          map[types.UID]*site
	// grouped has the names of the claims that have shared a pod with another.
	grouped map[cache.ObjectName]bool
	// These are by the name of an upper volume, which is the same wherever it is restored. A disturbed one was restored,
	// adopted or deleted by hand. That excuses an orphan which is reported, and never a loss.
	written   map[string]*data
	disturbed map[string]bool
	podSent   map[string]bool // PreparePod has been called for a claim of the volume.
	snapshotLedger
}

func newLedger() ledger {
	return ledger{
		lowerClaims: map[types.UID]*lowerClaim{}, disks: map[string]*disk{}, offers: map[types.UID]offers{},
		handedBack: map[types.UID]bool{}, wandered: map[types.UID]bool{}, grouped: map[cache.ObjectName]bool{}, sources: map[types.UID][]string{},
		projectedTo: map[types.UID]*site{}, written: map[string]*data{}, disturbed: map[string]bool{}, podSent: map[string]bool{},
		snapshotLedger: newSnapshotLedger(),
	}
}

// volume is what the ledger knows of an upper volume, or knew last. Its site is nil if no syncer stands behind it.
type volume struct {
	name string
	site *site
	// disk is set for good once the volume has named one, or a pod has used one.
	disk *disk
	// served is the last claim for which the syncer has answered a pod. From then on, the volume has a say.
	served types.UID
	// ahead is set if a person created it, and it has neither had a claim nor said Retain since.
	ahead bool
}

// lowerClaim is a lower claim that a syncer created, or one that was restored from it, or left for it to adopt.
type lowerClaim struct {
	*pvc
	site  *site
	maker *process
	// volume is the upper volume's name, and upper the claim, that it was made for.
	volume string
	upper  reference
	// filledFrom is the upper volume whose disk it got a copy of, if it is a clone.
	filledFrom string

	projected      bool
	published      bool // An upper volume has named it, or a pod was given it.
	given          bool // A pod was given it.
	retired        bool // Retire has let go of it, and no syncer has written it since.
	moved          bool // Its upper claim has been placed elsewhere, handed back, or bound to another volume.
	sabotaged      bool // A stranger deleted it.
	forced         bool // And nothing of ours was there to hold it, or the stranger removed that.
	deletedUnbound bool
	secondDisk     bool // Its syncer has set it aside, while another syncer's volume had the name.
	hadDisk        bool // It was bound as of its last change.
	leftDiskless   bool // It was not when its upper claim went.
	// givenUp is why its disk could go with it, as of the syncer's last step towards that.
	givenUp string
}

// disk is a lower volume that was provisioned for a syncer's lower claim. In a chain it may be an upper volume too.
type disk struct {
	in           *cluster
	name, handle string
	// firstUID is that of the lower volume which was created for it. One with another UID has been restored.
	firstUID types.UID
	// madeFor is the first lower claim that it was bound to, and last the latest.
	madeFor, last *lowerClaim
	// retainedBy is the owner that last set Retain, or person for anybody else.
	retainedBy string
	// undoneFor is the consent with which a syncer took Retain off, after the lower claim was deleted, until it is set again.
	undoneFor string
	destroyed bool
	named     bool // An upper volume has named it, or a pod has used it.
}

// data is what pods have written through an upper volume.
type data struct {
	text, handle string
	writer       types.UID
	since        int // The step of the first write.
	// forgotten is set if a restore has gone back to before that.
	forgotten bool
}

// observe is called after every change to a cluster.
func (s *sim) observe(c *cluster, change fakecluster.Change) {
	c.busy = true
	if change.New == nil {
		s.logf("%s in %s removes %s", change.Client, c.name, described{change.Old})
	} else {
		s.logf("%s in %s writes %s", change.Client, c.name, described{change.New})
	}
	// In a chain, the syncer on one side of a cluster is just another client to the syncer on the other.
	var asUpper, asLower *process
	if by := s.acting; by != nil && c == by.site.upper {
		asUpper = by
	} else {
		asLower = by
	}
	oldClaim, _ := change.Old.(*pvc)
	claim, _ := change.New.(*pvc)
	oldVolume, _ := change.Old.(*pv)
	volume, _ := change.New.(*pv)
	switch {
	case change.Resource == fakecluster.Claims:
		if len(c.sites) > 0 {
			s.upperClaimChanged(c, asUpper, oldClaim, claim)
			s.noteWanted(c)
		}
		if len(c.above) > 0 {
			s.lowerClaimChanged(asLower, change.Client, oldClaim, claim)
		}
	case change.Resource == fakecluster.Volumes:
		if len(c.sites) > 0 {
			s.upperVolumeChanged(c, asUpper, change.Client, oldVolume, volume)
		}
		if len(c.above) > 0 {
			s.lowerVolumeChanged(c, asLower, change.Client, oldVolume, volume)
		}
	case change.Resource == fakecluster.Snapshots, change.Resource == fakecluster.Contents:
		s.snapshotObjectChanged(c, change)
	case change.Resource == fakecluster.Pods && asLower != nil && strings.HasPrefix(cmp.Or(change.New, change.Old).GetName(), placeholderPrefix):
	case asLower != nil && isOfferRefusal(change.New):
		s.count("offer refused below")
	case change.Resource == "csistoragecapacities" && asUpper != nil:
		s.count("capacity published")
	case asUpper != nil || asLower != nil && (change.Resource != fakecluster.Namespaces || change.Old != nil):
		s.failf("%s changed %s in %s", change.Client, change.Resource, c.name)
	}
}

// isOfferRefusal reports whether an object is the one Event that a syncer records in a lower cluster.
func isOfferRefusal(obj metav1.Object) bool {
	event, isEvent := obj.(*corev1.Event)
	return isEvent && event.Reason == "OfferRefused"
}

// upperClaimIn returns the upper claim that a lower one was made for, or nil if the cluster does not have it.
func (l *lowerClaim) upperClaimIn(c *cluster) *pvc {
	if claim := c.Claim(l.upper.Namespace, l.upper.Name); claim != nil && claim.UID == l.upper.UID {
		return claim
	}
	return nil
}

// claimedIn reports whether a cluster has that claim, or one that was restored from it.
func (l *lowerClaim) claimedIn(c *cluster) bool {
	claim := c.Claim(l.upper.Namespace, l.upper.Name)
	return claim != nil && (claim.UID == l.upper.UID || claim.Spec.VolumeName == l.volume)
}

// present returns a lower claim as it is now, or nil.
func (l *lowerClaim) present() *pvc { return l.site.lower.again(l.pvc) }

// present returns a disk's lower volume as it is now, or nil.
func (d *disk) present() *pv {
	if volume := d.in.Volume(d.name); volume != nil && volume.Spec.CSI.VolumeHandle == d.handle {
		return volume
	}
	return nil
}

// diskOf returns nil for a volume that is not a syncer's disk.
func (s *sim) diskOf(in *cluster, volume *pv) *disk {
	if volume == nil {
		return nil
	}
	if d := s.disks[volume.Spec.CSI.VolumeHandle]; d != nil && d.in == in {
		return d
	}
	return nil
}
