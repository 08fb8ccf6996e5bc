package simulation

import "slices"

// theme is what a seed has beyond users, strangers and faults. Seeds take the themes in turn.
type theme string

const (
	plain           theme = "plain"
	replicas        theme = "replicas"      // Each syncer runs twice, with no leader.
	clones          theme = "clones"        // Users clone claims, and replace their sources.
	backups         theme = "backups"       // Upper claims and volumes vanish, and come back with new UIDs.
	secondUpper     theme = "second-upper"  // They are also restored into a second upper cluster, beside the first.
	upperEtcd       theme = "upper-etcd"    // The upper etcd goes back to a snapshot.
	lowerRestore    theme = "lower-restore" // A lower etcd does, or lower objects come back with new UIDs.
	chain           theme = "chain"         // One lower cluster is the upper cluster of a third syncer.
	projection      theme = "projection"    // Pods take the upper cluster's own volumes down.
	migration       theme = "migration"     // Volumes are adopted from tensile-kube, and a lower cluster is retired and reinstated.
	offering        theme = "offers"        // People offer strangers' lower claims, orphans and claims in use to upper ones.
	volumeSnapshots theme = "snapshots"     // Users take, restore, delete and bring back snapshots. Strangers delete and edit lower ones.
	// placement is never a seed's own theme. The top syncers publish capacity, and have placeholders for empty claims too.
	placement theme = "placement"
)

var themes = []theme{plain, replicas, clones, backups, secondUpper, upperEtcd, lowerRestore, chain, projection, migration, offering, volumeSnapshots}

func themeOf(seed int) theme { return themes[seed%len(themes)] }

// chooseThemes adds to a seed's own theme, now and then, those that go with any other.
func (s *sim) chooseThemes() {
	s.themes = []theme{themeOf(s.seed)}
	for _, extra := range []theme{replicas, clones} {
		if !s.has(plain) && !s.has(extra) && s.chance(0.2) {
			s.themes = append(s.themes, extra)
		}
	}
	if s.chance(0.3) {
		s.themes = append(s.themes, placement)
		s.count("placement with " + string(s.themes[0]))
	}
	s.logf("themes: %s", s.themes)
}

func (s *sim) has(t theme) bool { return slices.Contains(s.themes, t) }

func (s *sim) themeActions() (all []action) {
	for _, t := range s.themes {
		all = append(all, map[theme][]action{
			clones:          {{12, s.onClaim(s.clonable, s.clone)}, {4, s.onClaim(s.isCloned, s.recreate)}, {4, s.onClaim(s.needsWaiter, s.addWaiter)}},
			placement:       {{24, s.onClaim(s.needsWaiter, s.addWaiter)}, {4, func() { s.crowd(oneOf(s, s.sites...).lower, s.chance(0.4)) }}},
			backups:         {{8, s.onClaim(s.served, s.backUp)}, {6, s.wipeBackedUp}, {2, s.onClaim(s.served, s.wipeAbove)}, {16, s.restorePart}},
			secondUpper:     {{12, s.onClaim(s.served, s.backUp)}, {1, s.wipeBackedUp}, {24, s.restorePart}},
			upperEtcd:       {{4, func() { s.snapshot(s.tops[0]) }}, {2, func() { s.restoreEtcd(s.tops[0]) }}},
			lowerRestore:    {{4, func() { s.snapshot(s.sites[0].lower) }}, {2, func() { s.restoreEtcd(s.sites[0].lower) }}, {3, s.wipeBelow}, {12, s.restoreBelow}},
			projection:      {{8, func() { s.createClaim(s.tops[0], "local") }}, {4, s.endangerProjection}},
			migration:       {{6, s.leaveTensileKubePair}, {6, s.onProcess(s.adopt)}, {3, s.beginRetiring}, {2, s.reinstate}},
			offering:        {{8, s.fillStrangersClaim}, {12, s.offer}, {1, s.withdrawOffers}, {1, s.beginRetiring}, {6, s.reinstate}, {2, s.onClaim(s.served, s.wipeAbove)}},
			volumeSnapshots: s.snapshotActions(),
		}[t]...)
	}
	return all
}
