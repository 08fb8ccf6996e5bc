package snapshot

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/tandem/tandem/syncer/internal/record"
)

// planServing makes the data safe first, and only then says that it is ready.
func planServing(w *world) decision {
	if !w.marked() || w.takenElsewhere() || !record.Terminating(w.upper) && !slices.Contains(w.upper.Finalizers, record.ContentFinalizer) {
		var stored record.UpperContent
		if w.record != nil {
			stored = *w.record
		}
		if stored.UID != w.upper.UID || w.takenElsewhere() {
			stored.LowerNamespace = w.MapNamespace(w.upper.Spec.Ref.Namespace)
		}
		return mark(w, stored)
	}
	for _, decide := range []func(*world) decision{hold, recordData, retainAlias, report} {
		if d := decide(w); d.step != noStep {
			return d.in(Pending)
		}
	}
	switch {
	case w.upper.Status.Ready:
		return reach(w).in(Ready)
	case w.upper.Status.Error.Message != "":
		return decision{state: Failed}
	}
	return decision{state: Pending}
}

// takenElsewhere reports whether the snapshot was taken in another lower namespace than its restores go to, as when its
// volume had just changed hands. It then needs an alias there. The record must be set.
func (w *world) takenElsewhere() bool {
	taken := w.record.Take.Namespace
	return w.upper.handle() != "" && w.record.LowerNamespace == taken && taken != w.MapNamespace(w.upper.Spec.Ref.Namespace)
}

// hold records the content as a holder, and retains the data, in one write.
func hold(w *world) decision {
	if w.holds() {
		return retain(w, w.holders())
	}
	holder := record.ContentHolder{Cluster: w.upperCluster, Name: w.upper.Name, UID: w.upper.UID}
	if i := slices.IndexFunc(w.holders(), w.sameName); i >= 0 {
		holder.Keeps = w.holders()[i].Keeps
	}
	return retain(w, append(slices.DeleteFunc(slices.Clone(w.holders()), w.sameName), holder))
}

func recordData(w *world) decision {
	if w.record.Handle == w.lower.handle() {
		return decision{}
	}
	return mark(w, *w.record)
}

// retain sets the lower content's holders, and its policy to Retain. If holders may have been lost, that Retain is final.
func retain(w *world, holders []record.ContentHolder) decision {
	var stored record.LowerContent
	if w.lowerRecord != nil {
		if stored = *w.lowerRecord; w.lower.Spec.Policy == policyRetain && slices.Equal(holders, stored.Holders) && !w.overwritten() {
			return decision{}
		}
	}
	do := secure
	if stored.Holders = holders; w.lowerRecord == nil && w.upper.handle() == "" {
		do = secureNew
	}
	return patch(do, w.lower, func(c *content) {
		if stored.Mark(&c.ObjectMeta, w.Owner); c.Spec.Policy != policyRetain {
			c.Labels[record.LabelFormerPolicy], c.Spec.Policy = string(c.Spec.Policy), policyRetain
		}
		mended := c.Labels[record.LabelRecordDigest] == w.lower.Labels[record.LabelRecordDigest]
		if w.overwritten() && !mended || w.lowerRecord == nil && w.upper.handle() != "" {
			delete(c.Labels, record.LabelFormerPolicy)
		}
	})
}

func report(w *world) decision {
	status := w.lower.Status
	if status.Handle, status.Error = w.handleOf(w.lower), (failure{}); !status.Ready && lasting(w.lower.Status.Error) {
		status.Error = w.failure("lower content " + w.lower.Name + ": " + w.lower.Status.Error.Message)
	}
	// A driver need not repeat these, and the patch cannot take them away.
	status.CreationTime, status.RestoreSize = cmp.Or(status.CreationTime, w.upper.Status.CreationTime), cmp.Or(status.RestoreSize, w.upper.Status.RestoreSize)
	if status == w.upper.Status {
		return decision{}
	}
	// It is not made by record.Diff, which would round the nanoseconds of the creation time.
	var body struct {
		Status struct {
			contentStatus
			Error *failure `json:"error"`
		} `json:"status"`
	}
	if body.Status.contentStatus = status; status.Error.Message != "" {
		body.Status.Error = &status.Error
	}
	text, _ := json.Marshal(body) // Strings, numbers and booleans always marshal.
	return decision{step: reportStatus, content: w.upper, patch: string(text)}
}
