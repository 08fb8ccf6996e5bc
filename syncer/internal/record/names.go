package record

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/cache"
)

// Digest is short enough for a name, and long enough that nobody can make two inputs collide by trying.
func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// ProvisionedName is the name of the upper volume that is made for a claim.
func ProvisionedName(claim ClaimID) string {
	if claim.UID == "" { // client-go's fake clientset gives no UIDs.
		return "pvc-" + Digest(claim.Namespace, claim.Name)
	}
	return "pvc-" + string(claim.UID)
}

// VolumeNameOf is the name of the upper volume that a claim has or would get.
func VolumeNameOf(claim *pvc) string {
	if claim.Spec.VolumeName != "" {
		return claim.Spec.VolumeName
	}
	return ProvisionedName(IDOf(claim))
}

// LowerClaimName keeps the upper name where the namespace keeps its own. Elsewhere the lower namespace may be shared.
func LowerClaimName(owner string, upper ClaimID, lowerNamespace string) cache.ObjectName {
	if lowerNamespace == upper.Namespace {
		return upper.ObjectName()
	}
	return cache.NewObjectName(lowerNamespace, withSuffix(upper.Name, Digest(owner, upper.Namespace, upper.Name)))
}

// SpareClaimName is used while an earlier lower claim of ours, which is there to stay, has the usual name.
func SpareClaimName(owner string, upper ClaimID, lowerNamespace, upperVolume string) cache.ObjectName {
	return cache.NewObjectName(lowerNamespace, withSuffix(upper.Name, Digest(owner, upper.Namespace, upper.Name, upperVolume)))
}

// ProjectedVolumeName is the name of the lower volume that stands for a shared upper one.
func ProjectedVolumeName(owner, upperVolume string) string {
	return withSuffix(upperVolume, Digest(owner, upperVolume))
}

// PlaceholderName is the name of the pod that stands for an upper one below. attempt is what tells it from an earlier one.
func PlaceholderName(owner, upperPod string, attempt ...string) string {
	return withSuffix("placeholder-"+upperPod, Digest(append(attempt, owner)...))
}

// CapacityName covers the fields of a CSIStorageCapacity that cannot be changed.
func CapacityName(owner, class, topology string) string {
	return "tandem-" + Digest(owner, class, topology)
}

func withSuffix(name, suffix string) string {
	room := validation.DNS1123SubdomainMaxLength - len(suffix) - 1
	return strings.TrimRight(name[:min(len(name), room)], ".-") + "-" + suffix
}

// LabelUses is the key of a label on each pod that PreparePod gave a lower claim. Its value is the upper pod's UID, and
// AnnUpperPod has that pod's name.
func LabelUses(owner, lowerClaim string) string {
	return KeyPrefix + "uses-" + Digest(owner, lowerClaim)
}
