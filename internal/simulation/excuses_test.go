package simulation

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

// excuse names a case in which a check passes what it would otherwise call a broken promise.
type excuse string

// excuses has every such case, with its reason. A reason is right only if one cluster would do the same, or somebody asked for
// it. Where no syncer can know better, the design's last rule applies: the disk stays, and is reported.
var excuses = map[excuse]string{
	// A disk or a snapshot is destroyed, or let go.
	"late change of mind":    "The volume was Released with policy Delete at the live read. A provisioner acts on such a look too.",
	"undone by a replica":    "A late change of mind, where one replica took Retain off and another let the deleted lower claim go.",
	"late restore":           "The upper objects were restored after the live read. A restore of one cluster races its provisioner too.",
	"orphan deleted by hand": "A person deleted a lower claim that nothing upstairs accounts for, which asks for its end.",
	"vanished after release": "The lower claim was deleted with consent, before its upper objects vanished.",
	"forced":                 "A person deleted a lower claim that had no finalizer of ours, as could be done in one cluster.",
	"finished too late":      "The provisioner finished after its claim was deleted, and deletes that disk, as in one cluster.",
	"published by a replica": "The lower claim had no disk and no pod. Its volume gets another, which checkVolume sees to.",
	"source gone":            "An unbound lower claim can never be filled. In one cluster it would stay Pending.",

	// A pod finds other data.
	"restored to before the data": "A restore went back to before the first write, and in one cluster too the claim gets a new disk.",
	"offer half taken":            "The volume was deleted before it was bound, so no pod had the offered data through it.",
	"late offer request":          "The volume of a deleted claim names a lower claim that was offered to another meanwhile. No pod is given it.",

	// A claim or a snapshot waits for a person.
	"source unusable":        "In one cluster too, a clone waits for its source.",
	"retired":                "The host asked the syncer to let go, or the volume was never taken over.",
	"name of an unmarked":    "A lower claim that is not ours has the name. Taking it would reach a stranger's data.",
	"name of a shared disk":  "Another upper cluster's disk has the name. Only a person knows whether this claim is to have it.",
	"offer withdrawn":        "Whoever keeps the lower claim took the consent back.",
	"class not served":       "The claim was bound by name, with a class that the host does not map. One cluster has no provisioner for it either.",
	"shared under a name":    "Another upper cluster's pods know the disk by the old name.",
	"binding undone":         "A restore below took the disk from its claim. In one cluster that claim is Pending too.",
	"unused orphan":          "No pod had the lower claim, and it cannot be told from one that lost the race for its volume.",
	"upper storage gone":     "The upper cluster's own driver destroyed it.",
	"destroyed disk is back": "A restore brought back the volume of a destroyed disk. In one cluster too, only a mount can tell.",
	"snapshot meddled with":  "A person deleted the lower snapshot, or made it again, and an Event says so.",
	"disk bound again":       "The snapshot asked for a lower claim that has been deleted since. In one cluster it fails too.",

	// A loss is reported, or something is left and reported.
	"lost after a restore":     "A restore undid what tied the volume to its disk. The disk stays.",
	"pod may have had a disk":  "No syncer can tell a pod that never got its disk from one whose disk a restore has undone.",
	"deleted before its disk":  "A person deleted the lower claim. Whether it had a disk cannot be known afterwards.",
	"given up before its disk": "The lower claim was withdrawn while another request made its volume.",
	"proof never stored":       "No pod had the disk through the volume's last claim, so it cannot be told from a restored volume.",
	"proof removed":            "The lower claim had the only record of the holder. It was removed by force, or let go before a late Retain.",
	"held by two clusters":     "The other upper cluster has asked for the disk too, and only the later one writes below.",
	"orphan after a restore":   "A restore or a person took away the proof, so the lower claim stays as an orphan.",
	"second disk under Retain": "One cluster keeps it too. With a volume of the winner's name, it would pass for the claim's data.",
	"second lower claim":       "A process that cannot know of the first makes another. No pod and no record gets it, which pin checks.",

	// A lower volume is left, and is not reported.
	"left by Retire":      "The host asked for that.",
	"taken by a stranger": "A person restored the volume without our marks, and a claim of their own has had it since.",
	"kept below":          "It was to go with its claim, and a lower administrator retained it.",
}

const excusedPrefix = "excused: "

// excused reports whether a case holds, unless the run is one without that excuse.
func (s *sim) excused(name excuse, holds bool) bool {
	if excuses[name] == "" {
		s.failf("the excuse %q is not in the table", name)
	}
	if !holds || name == s.without {
		return false
	}
	s.count(excusedPrefix + string(name))
	return true
}

// usedIn has, for each excuse, the seeds that have used it.
type usedIn map[excuse][]int

func (u usedIn) note(seed int, happened map[string]int) {
	for what := range happened {
		if name, isExcuse := strings.CutPrefix(what, excusedPrefix); isExcuse {
			u[excuse(name)] = append(u[excuse(name)], seed)
		}
	}
}

// rare has seeds that need an excuse in some runs only, because their goroutines interleave differently.
var rare = usedIn{
	"class not served":            {7083},
	"late offer request":          {154, 3262},
	"offer half taken":            {4978},
	"proof removed":               {554, 9011},
	"restored to before the data": {9922},
	"undone by a replica":         {6493},
	"unused orphan":               {71},
}

// audit takes each excuse out in turn, and runs the seeds that used it again, a few seeds many times. One run must then fail.
func (u usedIn) audit(t *testing.T) {
	for _, name := range slices.Sorted(maps.Keys(excuses)) {
		seeds := slices.Concat(rare[name], slices.Sorted(slices.Values(u[name])))
		runs := slices.Repeat(seeds, 1+300/max(len(seeds), 1))
		if i := slices.IndexFunc(runs, func(seed int) bool { return simulate(t, seed, name).failure != "" }); i >= 0 {
			t.Logf("seed %d needs the excuse %q, which %d seeds use", runs[i], name, len(u[name]))
		} else {
			t.Errorf("no seed needs the excuse %q: delete it. It is used by %v", name, seeds)
		}
	}
}
