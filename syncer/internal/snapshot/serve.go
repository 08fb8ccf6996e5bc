package snapshot

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// planServing makes the data safe first, and only then says that it is ready.
func planServing(w *world) plan.Decision {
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
	for _, decide := range []func(*world) plan.Decision{addHolder, recordData, retainAlias, report} {
		if d := decide(w); d.Step != plan.NoStep {
			return d.In(plan.Pending)
		}
	}
	switch {
	case w.upper.Status.Ready:
		return reach(w).In(plan.Bound)
	case w.upper.Status.Error.Message != "":
		return plan.Resting(plan.Failed)
	}
	return plan.Resting(plan.Pending)
}

// takenElsewhere reports whether the snapshot was taken in another lower namespace than its restores go to, as when its
// volume had just changed hands. It then needs an alias there. The record must be set.
func (w *world) takenElsewhere() bool {
	taken := w.record.Take.Namespace
	return w.upper.handle() != "" && w.record.LowerNamespace == taken && taken != w.MapNamespace(w.upper.Spec.Ref.Namespace)
}

func recordData(w *world) plan.Decision {
	if w.record.Handle == w.lower.handle() {
		return plan.Decision{}
	}
	return mark(w, *w.record)
}

func report(w *world) plan.Decision {
	status := w.lower.Status
	if status.Handle, status.Error = w.lowerHandle(), (failure{}); !status.Ready && lasting(w.lower.Status.Error) {
		status.Error = w.failure("lower content " + w.lower.Name + ": " + w.lower.Status.Error.Message)
	}
	// A driver need not repeat these, and the patch cannot take them away.
	status.CreationTime, status.RestoreSize = cmp.Or(status.CreationTime, w.upper.Status.CreationTime),
		cmp.Or(status.RestoreSize, w.upper.Status.RestoreSize)
	if status == w.upper.Status {
		return plan.Decision{}
	}
	// It is not made by record.Diff, which would round the nanoseconds of the creation time.
	patch := struct {
		contentStatus
		Error *failure `json:"error"`
	}{contentStatus: status}
	if status.Error.Message != "" {
		patch.Error = &status.Error
	}
	text, _ := json.Marshal(map[string]any{"status": patch}) // Strings, numbers and booleans always marshal.
	return plan.Decision{Step: plan.ReportStatus, Object: w.upper, Patch: string(text), State: plan.Pending}
}
