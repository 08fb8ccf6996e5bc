package snapshot

import (
	"testing"

	"github.com/tandem/tandem/syncer/internal/plan"
)

func misled(edit func(*world)) func(*scenario) { return func(sc *scenario) { sc.mislead = edit } }

func TestEachRuleIsNeeded(t *testing.T) {
	for name, rule := range map[string]struct {
		scenario
		takeOut func(*scenario)
		breaks  promise
		slow    bool
	}{
		"the deletion is read live": {
			scenario: scenario{from: readySnapshot, stalls: plan.TheUpperContent,
				budget: budget{deleteSnapshot: 1, setPolicy: 1, stalledWatch: 1}},
			takeOut: func(sc *scenario) { sc.readsCache = plan.TheUpperContent }, breaks: onlyIfAsked,
		},
		"another holder keeps the data": {
			scenario: scenario{from: broughtBack, budget: budget{deleteSnapshot: 1}},
			takeOut:  misled(func(w *world) { w.keptByOthers, w.awaited = false, "" }), breaks: outlivesSnapshots,
		},
		"the last holder destroys the data": {
			scenario: scenario{from: readySnapshot, budget: budget{deleteSnapshot: 1}},
			takeOut:  misled(func(w *world) { w.keptByOthers = true }), breaks: deletionEnds,
		},
		"a content that is no holder yet is waited for": {
			scenario: scenario{from: readySnapshot, budget: budget{deleteSnapshot: 1, bringBack: 2}},
			takeOut:  misled(func(w *world) { w.awaited = "" }), breaks: outlivesSnapshots, slow: true,
		},
		"the watch has shown the deletion": {
			scenario: scenario{from: broughtBackUnseen, budget: budget{deleteSnapshot: 1, deleteLowerSnapshot: 1}},
			takeOut:  misled(func(w *world) { w.watchIsBehind = false }), breaks: outlivesSnapshots, slow: true,
		},
		"a restore is waited for": {
			scenario: scenario{from: readySnapshot, stalls: plan.TheUpperSnapshot | plan.TheLowerSnapshot,
				budget: budget{deleteSnapshot: 1, deleteContent: 1, createClaim: 1, deleteLowerSnapshot: 1, stalledWatch: 2}},
			takeOut: misled(func(w *world) { w.restores = nil }), breaks: outlivesRestores, slow: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			if rule.slow {
				skipUnlessAsked(t)
			}
			expectCounterexample(t, rule.scenario, rule.takeOut, rule.breaks)
		})
	}
}
