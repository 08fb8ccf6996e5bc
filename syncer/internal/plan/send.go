package plan

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/record"
)

// send patches the lower claim together with its record of what was sent.
func send(w *World, do Step, change func(*pvc, *record.LowerClaim)) Decision {
	return PatchClaim(do, w.Lower.PersistentVolumeClaim, func(c *pvc) {
		stored := w.Lower.Record
		if change(c, &stored); stored.UID == "" && stored.Holders.NameAVolume() {
			stored.UID = c.UID
		}
		stored.Mark(&c.ObjectMeta, w.Owner)
	})
}

// SyncMetadata sends the upper claim's labels and annotations down.
func SyncMetadata(w *World) Decision {
	stored, metadata := &w.Lower.Record, record.MetadataOf(w.Claim, w.CopyKey)
	// The binder looks at a claim when it changes, and otherwise only every 15 seconds. Clearing Binding is that change.
	bound := stored.Binding && w.DiskBound() && w.Disk.Status.Phase == corev1.VolumeBound
	if !w.writesBelow() {
		if !bound {
			return Decision{}
		}
		return send(w, SendMetadata, func(_ *pvc, stored *record.LowerClaim) { stored.Binding = false })
	}
	if !bound && metadata.Digest() == stored.Sent.Digest && stored.UpperClaim == record.IDOf(w.Claim) {
		if len(metadata.Omitted) > 0 {
			return Decision{}.Warn(ReasonUnservable, "annotations %v do not fit on the lower claim beside the syncer's own: shorten them", metadata.Omitted)
		} else if len(metadata.Withheld) > 0 {
			return Decision{}.Warn(ReasonUnservable, "annotations %v do not go down, so this claim does not get the data that they name: "+
				"use a data source or an offer instead, and remove them", metadata.Withheld)
		}
		return Decision{}
	}
	return send(w, SendMetadata, func(c *pvc, stored *record.LowerClaim) {
		stored.UpperClaim = record.IDOf(w.Claim)
		stored.Binding = stored.Binding && !bound
		metadata.ApplyTo(&c.ObjectMeta, &stored.Sent)
	})
}

// syncRequest sends a larger request down, or a smaller one that takes back a resize that has not happened.
func syncRequest(w *World) Decision {
	lower, want := w.Lower, w.Claim.Spec.Resources.Requests.Storage()
	if !w.writesBelow() || lower.Status.Phase != corev1.ClaimBound || want.String() == lower.Record.Sent.Request ||
		want.Cmp(*lower.Status.Capacity.Storage()) <= 0 {
		return Decision{}
	}
	return send(w, SendRequest, func(c *pvc, stored *record.LowerClaim) {
		c.Spec.Resources.Requests = Requesting(*want).Requests
		stored.Sent.Request = want.String()
	})
}

func syncAttributeClass(w *World) Decision {
	want := record.AttributeClassOf(&w.Claim.Spec)
	switch {
	case !w.writesBelow() || w.Lower.Status.Phase != corev1.ClaimBound:
		return Decision{}
	case want == w.Lower.Record.Sent.AttributeClass && want != "" && record.AttributeClassOf(&w.Lower.Spec) == "":
		return Decision{}.Warn(ReasonUnservable, "the lower cluster dropped attribute class %q: enable VolumeAttributesClass there", w.AttributeClasses[want])
	case want == w.Lower.Record.Sent.AttributeClass:
		return Decision{}
	case want != "" && w.AttributeClasses[want] == "":
		return unmappedAttributeClass(w)
	}
	return send(w, SendAttributeClass, func(c *pvc, stored *record.LowerClaim) {
		c.Spec.VolumeAttributesClassName = nil
		if want != "" {
			c.Spec.VolumeAttributesClassName = ptr.To(w.AttributeClasses[want])
		}
		stored.Sent.AttributeClass = want
	})
}
