package plan

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/record"
)

// send patches the lower claim together with its record of what was sent.
func send(w *World, do Step, change func(*pvc, *record.LowerClaim)) Decision {
	return Edit(do, w.Lower.PersistentVolumeClaim, func(c *pvc) {
		stored := w.Lower.Record
		if change(c, &stored); stored.UID == "" && stored.Holders.NameAVolume() {
			stored.UID = c.UID
		}
		stored.Mark(&c.ObjectMeta, w.Owner)
	})
}

// syncMetadata sends the upper claim's labels and annotations down.
func syncMetadata(w *World) Decision {
	stored, metadata := &w.Lower.Record, record.MetadataOf(w.Claim, w.CopyKey)
	// The binder looks at a claim when it changes, and otherwise only every 15 seconds. Clearing Binding is that change.
	justBound := stored.Binding && w.DiskBound() && w.Disk.Status.Phase == corev1.VolumeBound
	changed := w.writesBelow() && (metadata.Digest() != stored.Sent.Digest || !w.sameClaim())
	switch {
	case justBound || changed:
		return send(w, SendMetadata, func(c *pvc, stored *record.LowerClaim) {
			if stored.Binding = stored.Binding && !justBound; w.writesBelow() {
				stored.UpperClaim = record.IDOf(w.Claim)
				metadata.ApplyTo(&c.ObjectMeta, &stored.Sent)
			}
		})
	case w.writesBelow() && len(metadata.Omitted) > 0:
		return Decision{}.Warn(ReasonUnservable,
			"annotations %v do not fit on the lower claim beside the syncer's own: shorten them", metadata.Omitted)
	case w.writesBelow() && len(metadata.Withheld) > 0:
		return Decision{}.Warn(ReasonUnservable, "annotations %v do not go down, so this claim does not get the data that they name: "+
			"use a data source or an offer instead, and remove them", metadata.Withheld)
	}
	return Decision{}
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
		return Decision{}.Warn(ReasonUnservable,
			"the lower cluster dropped attribute class %q: enable VolumeAttributesClass there", w.AttributeClasses[want])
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

func unmappedAttributeClass(w *World) Decision {
	return Decision{}.Warn(ReasonUnservable,
		"%q has no lower attribute class for %q: use another, or add it to the host's Options.AttributeClasses",
		w.Owner, record.AttributeClassOf(&w.Claim.Spec))
}

// currentAttributeClass is the upper name of the attribute class that was last sent, once the disk has it.
func currentAttributeClass(w *World) string {
	if w.Lower == nil {
		return ""
	}
	current := ptr.Deref(w.Lower.Status.CurrentVolumeAttributesClassName, "")
	if current == "" || current != record.AttributeClassOf(&w.Lower.Spec) {
		return ""
	}
	return w.Lower.Record.Sent.AttributeClass
}

// Requesting is a request for storage of a size.
func Requesting(size resource.Quantity) corev1.VolumeResourceRequirements {
	return corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size}}
}
