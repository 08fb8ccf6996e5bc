package syncer

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/cache"
)

// digest is short enough for a name, and long enough that nobody can make two inputs collide by trying.
func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// provisionedName is the name of the upper volume that is made for a claim.
func provisionedName(claim claimID) string {
	if claim.UID == "" { // client-go's fake clientset gives no UIDs.
		return "pvc-" + digest(claim.Namespace, claim.Name)
	}
	return "pvc-" + string(claim.UID)
}

// volumeNameOf is the name of the upper volume that a claim has or would get.
func volumeNameOf(claim *pvc) string {
	if claim.Spec.VolumeName != "" {
		return claim.Spec.VolumeName
	}
	return provisionedName(idOf(claim))
}

// lowerClaimName keeps the upper name where the namespace keeps its own. Elsewhere the lower namespace may be shared.
func lowerClaimName(owner string, upper claimID, lowerNamespace string) cache.ObjectName {
	if lowerNamespace == upper.Namespace {
		return upper.name()
	}
	return cache.NewObjectName(lowerNamespace, withSuffix(upper.Name, digest(owner, upper.Namespace, upper.Name)))
}

// spareClaimName is used while an earlier lower claim of ours, which is there to stay, has the usual name.
func spareClaimName(owner string, upper claimID, lowerNamespace, upperVolume string) cache.ObjectName {
	return cache.NewObjectName(lowerNamespace, withSuffix(upper.Name, digest(owner, upper.Namespace, upper.Name, upperVolume)))
}

// projectedVolumeName is the name of the lower volume that stands for a shared upper one.
func projectedVolumeName(owner, upperVolume string) string {
	return withSuffix(upperVolume, digest(owner, upperVolume))
}

func withSuffix(name, suffix string) string {
	room := validation.DNS1123SubdomainMaxLength - len(suffix) - 1
	return strings.TrimRight(name[:min(len(name), room)], ".-") + "-" + suffix
}
