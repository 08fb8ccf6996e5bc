package inspect

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// The commands here bring data back only in the cluster and the namespace that it was made for.

func (p *pair) wayBackOfClaim(w *plan.World) Advice {
	lower, name := w.Lower.PersistentVolumeClaim, w.Lower.Record.UpperClaim.ObjectName()
	_, wellFormed := record.ParseOffer(record.Offer{Owner: w.Owner, To: name}.String())
	switch {
	case !wellFormed || len(validation.IsDNS1123Subdomain(w.Name)) > 0:
		return advise("Its marks have been edited, and name no valid claim or volume. Find out whose data it is.")
	case w.Shared():
		return advise("Upper cluster %v holds it, and may be using it: check that this is the right upper cluster. "+
			"To use the disk here too, create claim %s with volumeName %s.",
			w.Holders().Without(w.UpperCluster).Clusters(), name, w.Name)
	case w.Record != nil:
		return p.wayBackOfVolume(w)
	case w.Volume != nil:
		return advise("Upper volume %s exists, and is not owned by %q. If it was retired, run the syncer with --reinstate. If not, "+
			"copy the data out in the lower cluster.", w.Name, w.Owner)
	case w.Lower.Record.NeverHeld() && offerable(lower):
		return advise(
			"It records no upper volume, so no pod is known to have used it, and the data of claim %s may be in another lower cluster. "+
				"To use it all the same, annotate it with %s=%s/%s/CLAIM, and then create that claim with a class that %[3]q serves.", name,
			record.AnnOffer, w.Owner, name.Namespace)
	case w.Claim != nil && w.Claim.Spec.VolumeName == w.Name && offerable(lower):
		return advise("Claim %s waits for its volume, and several lower claims were made for that. If this one has the data, offer it.",
			name).offer(lower, w.Owner, name)
	case !offerable(lower):
		return look(Lower, lower, "It is not bound to a disk. See whether it ever was.")
	}
	class, served := p.upperClassFor(lower, w.Owner)
	spec := specFor(class, lower.Spec.AccessModes, lower.Spec.VolumeMode, sizeOf(lower))
	switch {
	case w.Claim == nil && class == "":
		return advise("Create claim %s with volumeName %s, and a class that %q serves.", name, w.Name, w.Owner)
	case w.Claim == nil:
		spec.VolumeName = w.Name // With this, any class leads to the disk.
		return advise("If namespace %s is still its user's, create claim %s again, here with class %s.", name.Namespace, name.Name,
			class).createClaim(Upper, name, spec)
	case !served:
		return advise("Another claim has the name %s now. Annotate the lower claim with %s=%s/%s/CLAIM, "+
			"and then create that claim with a class that %[3]q serves.",
			name, record.AnnOffer, w.Owner, name.Namespace)
	}
	spare := p.upper.freeName(name)
	return advise("Another claim has the name %s now. If that namespace is still its user's, offer it to the new claim %s, "+
		"here with class %s.", name, spare.Name, class).
		offer(lower, w.Owner, spare).createClaim(Upper, spare, spec)
}

// wayBackOfVolume is for an upper volume that is not the recorded holder of its disk, as when restored without its claim.
func (p *pair) wayBackOfVolume(w *plan.World) Advice {
	ref := w.Volume.Spec.ClaimRef
	if ref == nil || w.Claim != nil || w.Shared() {
		return advise("Upper volume %s still leads to it. Set that volume to Retain, and then reserve it for a new claim by name.",
			w.Name).retain(w.Volume)
	}
	name := record.NameIn(ref)
	spec := specFor(volumehelper.GetPersistentVolumeClass(w.Volume), w.Volume.Spec.AccessModes, w.Volume.Spec.VolumeMode,
		*w.Volume.Spec.Capacity.Storage())
	spec.VolumeName = w.Name
	return advise("Upper volume %s has lost its claim. If namespace %s is still its user's, create claim %s again.", w.Name, name.Namespace,
		name.Name).
		retain(w.Volume).reserve(Upper, w.Volume, name).createClaim(Upper, name, spec)
}

func wayBackOfStray(w *plan.World, stray plan.Stray) Advice {
	lower := stray.PersistentVolumeClaim
	diskLost := w.Record != nil && w.InUse() && plan.StateOf(w) == plan.Lost
	if diskLost && lower.Namespace == w.Record.LowerClaim.Namespace && offerable(lower) {
		to := cache.MetaObjectToName(w.Claim)
		return advise("Claim %s has lost its disk. If this has the data, offer it.", to).offer(lower, w.Owner, to)
	}
	return look(Lower, lower,
		"Another lower claim stands for volume %s. This may be a copy from a backup: its data can be read in the lower cluster.", w.Name)
}

// wayBackOfDisk stops short of the offer, since a lower volume does not record the upper namespace. It creates the claim
// first. Should that fail, a disk that was reserved already would no longer be listed, and would go to any later claim
// of that name.
func (p *pair) wayBackOfDisk(disk *pv, stored *record.Disk, owner string) Advice {
	if stored.Holders.Outside(p.upper.id) {
		return advise("Upper cluster %v holds it, and may have a volume for it: check that this is the right upper cluster.",
			stored.Holders.Without(p.upper.id).Clusters())
	}
	if !record.Retained(disk) {
		return advise("Its policy is no longer Retain, so the lower cluster may delete it at any moment. To keep it, set Retain again.").
			run(Lower, "patch", "pv", disk.Name, "-p", retainPatch)
	}
	name := p.lower.freeName(stored.LowerClaim.ObjectName())
	spec := specFor(volumehelper.GetPersistentVolumeClass(disk), disk.Spec.AccessModes, disk.Spec.VolumeMode, *disk.Spec.Capacity.Storage())
	spec.VolumeName = disk.Name
	return advise("If lower namespace %s is still its user's, bind it to the new lower claim %s. Once that is Bound, "+
		"annotate it with %s=%s/NAMESPACE/CLAIM, and then create that upper claim.",
		name.Namespace, name.Name, record.AnnOffer, owner).createClaim(Lower, name, spec).reserve(Lower, disk, name)
}

// upperClassFor chooses a class, since the upper one is not recorded below. served is false if it may be another
// syncer's, which would give a new claim an empty disk.
func (p *pair) upperClassFor(lower *pvc, owner string) (name string, served bool) {
	lowerClass := volumehelper.GetPersistentVolumeClaimClass(lower)
	for _, volume := range p.upper.volumes.sorted() {
		stored, class := p.records.OwnUpperVolume(volume, owner), volumehelper.GetPersistentVolumeClass(volume)
		if stored == nil || p.upper.classes.named(class) == nil {
			continue
		}
		name = class
		peer := p.lower.claims[stored.LowerClaim.ObjectName()]
		if peer != nil && volumehelper.GetPersistentVolumeClaimClass(peer) == lowerClass {
			break
		}
	}
	if name != "" {
		return name, true
	}
	candidates := slices.DeleteFunc(p.upper.classes.sorted(),
		func(class *storagev1.StorageClass) bool { return !record.ForSyncers(class.Provisioner) })
	for _, class := range candidates {
		if name == "" || class.Name == lowerClass {
			name = class.Name
		}
	}
	return name, len(candidates) == 1
}

func specFor(class string, modes []corev1.PersistentVolumeAccessMode, mode *corev1.PersistentVolumeMode,
	size resource.Quantity) corev1.PersistentVolumeClaimSpec {
	return corev1.PersistentVolumeClaimSpec{
		StorageClassName: &class, AccessModes: modes, VolumeMode: mode,
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size}},
	}
}

// freeName returns a name that no claim has, that no other advice of this listing uses, and that no workload is likely
// to create by itself.
func (s *survey) freeName(like cache.ObjectName) cache.ObjectName {
	const longest = 200
	stem := strings.TrimRight(like.Name[:min(len(like.Name), longest)], ".-") + "-recovered"
	name := cache.NewObjectName(like.Namespace, stem)
	for n := 2; s.claims[name] != nil || s.suggested[name]; n++ {
		name.Name = fmt.Sprint(stem, n)
	}
	if s.suggested == nil {
		s.suggested = map[cache.ObjectName]bool{}
	}
	s.suggested[name] = true
	return name
}
