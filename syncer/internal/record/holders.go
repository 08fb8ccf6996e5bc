package record

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// Holder is an upper volume that a disk is kept for.
type Holder struct {
	// Cluster is the UID of the upper cluster's kube-system. If it is empty, it stands for any cluster.
	Cluster types.UID `json:"cluster,omitempty"`
	// Volume is the upper volume's UID, and Claim that of the claim which it was bound to. They are empty until the
	// volume has been seen, and for a projection.
	Volume types.UID `json:"volume,omitempty"`
	Claim  types.UID `json:"claim,omitempty"`
}

// HolderOf describes an upper volume as it stands.
func HolderOf(cluster types.UID, volume *pv) Holder {
	h := Holder{Cluster: cluster, Volume: cmp.Or(volume.UID, types.UID(volume.Name))} // client-go's fake gives no UIDs.
	if ref := volume.Spec.ClaimRef; ref != nil {
		h.Claim = ref.UID
	}
	return h
}

// Holders has at most one holder for each upper cluster, the latest last. Its methods never change it.
type Holders []Holder

func in(cluster types.UID) func(Holder) bool {
	return func(h Holder) bool { return !OtherCluster(h.Cluster, cluster) }
}

// In returns a cluster's holder.
func (all Holders) In(cluster types.UID) (_ Holder, found bool) {
	if i := slices.IndexFunc(all, in(cluster)); i >= 0 {
		return all[i], true
	}
	return Holder{}, false
}

// Has reports whether this very volume is a holder, with this very claim.
func (all Holders) Has(h Holder) bool {
	own, _ := all.In(h.Cluster)
	return own.Volume == h.Volume && own.Claim == h.Claim
}

// HeldFor reports whether a cluster's holder is a volume that was bound to this very claim.
func (all Holders) HeldFor(cluster, claim types.UID) bool {
	own, _ := all.In(cluster)
	return own.Volume != "" && own.Claim == claim
}

// With replaces the holder of h's cluster, or adds h as the latest.
func (all Holders) With(h Holder) Holders {
	with := slices.Clone(all)
	if i := slices.IndexFunc(all, in(h.Cluster)); i >= 0 {
		with[i] = h
		return with
	}
	return append(with, h)
}

// Without leaves out a cluster's holder.
func (all Holders) Without(cluster types.UID) Holders {
	return slices.DeleteFunc(slices.Clone(all), in(cluster))
}

// Outside reports whether any other cluster has a holder.
func (all Holders) Outside(cluster types.UID) bool {
	return slices.ContainsFunc(all, func(h Holder) bool { return OtherCluster(h.Cluster, cluster) })
}

// Latest returns the holder that writes below, or the zero one.
func (all Holders) Latest() Holder {
	if len(all) == 0 {
		return Holder{}
	}
	return all[len(all)-1]
}

// NameAVolume reports whether any holder's volume has been recorded.
func (all Holders) NameAVolume() bool {
	return slices.ContainsFunc(all, func(h Holder) bool { return h.Volume != "" })
}

// Clusters lists the holders' clusters.
func (all Holders) Clusters() (clusters []types.UID) {
	for _, h := range all {
		clusters = append(clusters, h.Cluster)
	}
	return clusters
}
