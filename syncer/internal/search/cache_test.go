package search

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer/internal/gather"
	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
)

// cacheOf is a loop.Cache of what a job's process has seen, or of what is stored.
type cacheOf struct {
	*model
	job     *job
	objects contents
}

// clusterOf returns the cluster in which a job finds a kind.
func (j *job) clusterOf(kind plan.Objects) cluster {
	if kind&(plan.TheUpperClaim|plan.TheUpperVolume|plan.TheUpperClass) != 0 {
		return j.upper
	}
	return j.lower
}

// kindAt returns what a place holds for a job, or zero.
func (j *job) kindAt(p place) plan.Objects {
	switch {
	case p.cluster == j.upper && p.holdsClaims():
		return plan.TheUpperClaim
	case p.cluster == j.upper:
		return plan.TheUpperVolume
	case p.cluster == j.lower && p.holdsClaims():
		return plan.TheLowerClaim
	case p.cluster == j.lower:
		return plan.TheLowerVolume
	}
	return 0
}

func (m *model) keysOf(kind plan.Objects, r ref) []loop.Key {
	if claim := m.claim(r); claim != nil {
		return loop.KeysOf(kind, claim, gather.ClaimTopics(claim))
	}
	return loop.KeysOf(kind, m.volume(r), gather.VolumeTopics(m.records)(m.volume(r)))
}

// slotsFor returns the slots that a key may lead to.
func (m *model) slotsFor(j *job, key loop.Key) (slots slotSet) {
	for at, p := range m.places {
		if j.kindAt(p) == key.Kind && (key.Topic != "" || p.ObjectName == key.Name) {
			slots |= 1 << at
		}
	}
	return slots
}

func (c cacheOf) Find(key loop.Key) (found []loop.Object) {
	switch key.Kind {
	case plan.TheLowerNamespace:
		return []loop.Object{&corev1.Namespace{}}
	case plan.TheUpperClass, plan.TheLowerClass:
		return []loop.Object{c.class(c.job.clusterOf(key.Kind))}
	}
	for at := range c.slotsFor(c.job, key).all {
		r := c.objects[at]
		if r != 0 && (key.Topic == "" || key.Topic == loop.All || slices.Contains(c.keysOf(key.Kind, r), key)) {
			found = append(found, c.get(r).api())
		}
	}
	return found
}

// Observed is Find, since a process sees its own writes at once here.
func (c cacheOf) Observed(key loop.Key) loop.Object { return cmp.Or(c.Find(key)...) }

// A job is also its own gather.Nodes.

func (j *job) Has(node string) bool                           { return node == j.node }
func (j *job) Exists(string) bool                             { return true }
func (j *job) Registered() []*corev1.Node                     { return nil }
func (j *job) Requirements() []corev1.NodeSelectorRequirement { return nil }

func (m *model) gatherer(j *job) *gather.Gatherer {
	return &gather.Gatherer{Settings: m.settings(j.owner), Records: m.records, Nodes: j}
}
