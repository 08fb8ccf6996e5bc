package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tandem/tandem/assumecache"
	"github.com/tandem/tandem/finalizer"
	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/versioncache"
)

// Syncer collects the metrics whose names start with tandem_syncer_.
func Syncer(stats func() syncer.Stats, labels prometheus.Labels) prometheus.Collector {
	return collect("tandem_syncer_", labels, stats, func(m sheet, s syncer.Stats) {
		m.gauge("pending_claims", "Claims that wait for their disk.", s.Pending)
		m.gauge("bound_claims", "Claims that have their disk.", s.Bound)
		m.gauge("bound_claims_without_disk", "Claims that are Bound, and whose disk waits for a lower pod.", s.BoundWithoutDisk)
		m.gauge("projected_volumes", "Shared upper volumes that are projected down.", s.Projected)
		m.gauge("releasing_volumes", "Volumes whose claim has gone, and that have yet to go.", s.Releasing)
		m.gauge("retained_volumes", "Volumes that keep a disk and have no claim.", s.Retained)
		m.gauge("lost_volumes", "Volumes whose disk cannot be found.", s.Lost)
		m.gauge("orphans", "Lower claims and volumes that nothing in the upper cluster accounts for.", s.Orphans)
		m.flag("orphan_deletion_stopped", "1 while there are too many orphans for any to be deleted.", s.OrphanDeletionStopped)
		m.gauge("pending_snapshots", "Snapshots that are being taken, or wait for a disk.", s.Snapshots.Pending)
		m.gauge("failed_snapshots", "Snapshots that show an error.", s.Snapshots.Failed)
		m.gauge("ready_snapshots", "Snapshots that can be restored.", s.Snapshots.Ready)
		m.gauge("lost_snapshots", "Snapshots whose data cannot be found.", s.Snapshots.Lost)
		m.gauge("releasing_snapshots", "Snapshots that are deleted, and have yet to go.", s.Snapshots.Releasing)
		m.gauge("retained_snapshots", "Snapshots that were kept on purpose, and have no upper content.", s.Snapshots.Retained)
		m.gauge("orphaned_snapshots", "Snapshots whose upper content has vanished.", s.Snapshots.Orphans)
		m.counter("reconciles_total", "Times that a volume was looked at.", s.Reconciles)
		m.counter("reads_total", "Live reads of either cluster.", s.Reads)
		m.counter("writes_total", "Writes to either cluster.", s.Writes)
		m.counter("errors_total", "Reads and writes that failed.", s.Errors)
		m.summary("bind_seconds", "Time from taking on a claim until it is Bound.", s.Binds, s.BindTime.Seconds())
	})
}

// AssumeCache collects the metrics whose names start with tandem_assumecache_.
func AssumeCache(stats func() assumecache.Stats, labels prometheus.Labels) prometheus.Collector {
	return collect("tandem_assumecache_", labels, stats, func(m sheet, s assumecache.Stats) {
		m.gauge("assumed_objects", "Objects with an open assumption.", s.Assumed)
		m.gauge("recorded_objects", "Objects with a write that the informer has not confirmed.", s.Recorded)
		m.counter("conflicts_total", "Assumptions that were refused with a Conflict.", s.Conflicts)
		m.counter("restored_total", "Assumptions that were taken back.", s.Restored)
		m.counter("expired_total", "Assumptions and writes that ended by their time limit.", s.Expired)
	})
}

// VersionCache collects the metrics whose names start with tandem_versioncache_.
func VersionCache(stats func() versioncache.Stats, labels prometheus.Labels) prometheus.Collector {
	return collect("tandem_versioncache_", labels, stats, func(m sheet, s versioncache.Stats) {
		m.gauge("entries", "Objects that are locked, or have a write whose event is still to come.", s.Entries)
		m.counter("skipped_events_total", "Events recognised as the controller's own.", s.Skipped)
		m.counter("filtered_events_total", "Other events that a filter dropped.", s.Filtered)
		m.counter("delivered_events_total", "Events passed on.", s.Delivered)
		m.counter("expired_total", "Writes whose event did not come in time.", s.Expired)
	})
}

// Guard collects the metrics whose names start with tandem_finalizer_.
func Guard(stats func() finalizer.Stats, labels prometheus.Labels) prometheus.Collector {
	return collect("tandem_finalizer_", labels, stats, func(m sheet, s finalizer.Stats) {
		m.gauge("blocked_objects", "Terminating objects that a blocker holds.", s.Blocked)
		m.gauge("cleanup_pending_objects", "Terminating objects that wait for a cleanup.", s.CleanupPending)
		m.gauge("release_failing_objects", "Objects that are free and cleaned up, and whose last release failed.", s.ReleaseFailing)
		m.counter("protections_total", "Writes that added the finalizer.", s.Protections)
		m.counter("releases_total", "Writes that removed the finalizer.", s.Releases)
		m.counter("conflicts_total", "Writes refused for an outdated copy.", s.Conflicts)
		m.counter("errors_total", "Other reconciles that failed.", s.Errors)
	})
}

// References collects the metrics whose names start with tandem_references_.
func References(stats func() finalizer.ReferencesStats, labels prometheus.Labels) prometheus.Collector {
	return collect("tandem_references_", labels, stats, func(m sheet, s finalizer.ReferencesStats) {
		m.gauge("referrers", "Cached objects that refer to something.", s.Referrers)
		m.gauge("targets", "Objects that are referred to.", s.Targets)
		m.counter("lists_total", "Live lists of referrers.", s.Lists)
		m.counter("list_errors_total", "Live lists that failed.", s.ListErrors)
	})
}
