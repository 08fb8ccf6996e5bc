package record

import (
	"bytes"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"
)

// Mark stores the record on a lower claim, which makes it the owner's.
func (r LowerClaim) Mark(meta *metav1.ObjectMeta, owner string) {
	if r.Version == 1 && r.Origin == "" && r.UID == "" {
		r.UID = meta.UID // Version 1 did not say whether there was an upper volume.
	}
	mark(meta, LabelOwner, owner, AnnRecord, &r)
}

// Mark stores the record on an upper volume, which makes it the owner's.
func (r UpperVolume) Mark(meta *metav1.ObjectMeta, owner string) {
	if name := meta.Annotations[AnnUpperVolume]; name != "" {
		// The syncer above has marked this volume as its disk, in version 1, under the keys that we need.
		if above, _ := parse[Disk](meta.Annotations[AnnRecord]); above != nil && above.Self == meta.Name {
			above.UpperVolume = name
			above.Mark(meta, meta.Labels[LabelOwner])
		}
		delete(meta.Annotations, AnnUpperVolume)
	}
	mark(meta, LabelOwner, owner, AnnRecord, &r)
}

// TakeOver is Mark for a lower claim that the syncer did not make, or has let go of. It uses up an offer, which a
// backup would otherwise bring back.
func (r LowerClaim) TakeOver(claim *pvc, owner, upperVolume string, protect bool) {
	r.UID, r.Sent.Request = claim.UID, claim.Spec.Resources.Requests.Storage().String()
	r.Mark(&claim.ObjectMeta, owner)
	claim.Annotations[AnnUpperVolume] = upperVolume
	delete(claim.Annotations, AnnOffer)
	if protect && !Terminating(claim) {
		SetFinalizer(&claim.ObjectMeta, ClaimFinalizer, true)
	}
}

// TakeOver is Mark for an upper volume that the syncer did not make, or has let go of.
func (r UpperVolume) TakeOver(volume *pv, owner string) {
	r.Mark(&volume.ObjectMeta, owner)
	volume.Annotations[volumehelper.AnnDynamicallyProvisioned] = Provisioner
	delete(volume.Annotations, volumehelper.AnnMigratedTo) // It outranks provisioned-by.
	delete(volume.Annotations, AnnRetiredBy)
	if !Terminating(volume) {
		SetFinalizer(&volume.ObjectMeta, VolumeFinalizer, true)
	}
}

// Mark stores the record on a lower volume.
func (r Disk) Mark(meta *metav1.ObjectMeta, owner string) {
	UnmarkDisk(meta)
	mark(meta, LabelDiskOwner, owner, AnnDiskRecord, &r)
}

func mark[R stored, P pointerTo[R]](meta *metav1.ObjectMeta, label, owner, annotation string, record P) {
	head := record.head()
	head.Version, head.Self = formatVersion, cache.MetaObjectToName(meta).String()
	text, _ := json.Marshal(record) // Strings, numbers and booleans always marshal.
	if head.text != "" {
		before, _ := parse[R, P](head.text) // It has been parsed before.
		if known, _ := json.Marshal(before); string(known) != head.text {
			text = keepUnknown([]byte(head.text), known, text)
		}
	}
	metav1.SetMetaDataLabel(meta, label, owner)
	metav1.SetMetaDataAnnotation(meta, annotation, string(text))
}

// keepUnknown returns after, with the fields that whole has and before, the known part of whole, lacks.
func keepUnknown(whole, before, after json.RawMessage) json.RawMessage {
	if objects, ok := decodeAll[map[string]json.RawMessage](whole, before, after); ok {
		for key, value := range objects[0] {
			switch old, now := objects[1][key], objects[2][key]; {
			case old == nil && now == nil:
				objects[2][key] = value
			case old != nil && now != nil:
				objects[2][key] = keepUnknown(value, old, now)
			}
		}
		after, _ = json.Marshal(objects[2]) // What was just parsed always marshals.
	} else if lists, ok := decodeAll[[]json.RawMessage](whole, before, after); ok {
		for i, now := range lists[2] {
			if was := slices.IndexFunc(lists[1], func(old json.RawMessage) bool { return bytes.Equal(old, now) }); was >= 0 {
				lists[2][i] = lists[0][was]
			}
		}
		after, _ = json.Marshal(lists[2])
	}
	return after
}

func decodeAll[T map[string]json.RawMessage | []json.RawMessage](texts ...json.RawMessage) (_ []T, ok bool) {
	all := make([]T, len(texts))
	for i, text := range texts {
		if json.Unmarshal(text, &all[i]) != nil || all[i] == nil {
			return nil, false
		}
	}
	return all, true
}

// UnmarkClaim takes our marks and our finalizer off a lower claim.
func UnmarkClaim(meta *metav1.ObjectMeta) {
	removeOwnerKeys(meta)
	SetFinalizer(meta, ClaimFinalizer, false)
}

// UnmarkDisk takes our marks off a lower volume. Those that it has as another syncer's upper volume stay.
func UnmarkDisk(meta *metav1.ObjectMeta) {
	if meta.Annotations[AnnUpperVolume] != "" {
		removeOwnerKeys(meta)
	}
	delete(meta.Labels, LabelDiskOwner)
	delete(meta.Annotations, AnnDiskRecord)
}

func removeOwnerKeys(meta *metav1.ObjectMeta) {
	delete(meta.Labels, LabelOwner)
	delete(meta.Annotations, AnnRecord)
	delete(meta.Annotations, AnnUpperVolume)
}
