package main

import (
	"fmt"
	"io"

	"github.com/tandem/tandem/syncer"
)

// writeMetrics writes, in Prometheus' text format, what the collector in adapters/controllerruntime/metrics does. It is
// written out here so that the library's module need not depend on Prometheus.
func writeMetrics(out io.Writer, s syncer.Stats) {
	header := func(name, kind, help string) {
		fmt.Fprintf(out, "# HELP tandem_syncer_%[1]s %[3]s\n# TYPE tandem_syncer_%[1]s %[2]s\n", name, kind, help)
	}
	gauge := func(name, help string, value int) {
		header(name, "gauge", help)
		fmt.Fprintf(out, "tandem_syncer_%s %d\n", name, value)
	}
	counter := func(name, help string, value uint64) {
		header(name, "counter", help)
		fmt.Fprintf(out, "tandem_syncer_%s %d\n", name, value)
	}
	stopped := 0
	if s.OrphanDeletionStopped {
		stopped = 1
	}
	gauge("pending_claims", "Claims that wait for their disk.", s.Pending)
	gauge("bound_claims", "Claims that have their disk.", s.Bound)
	gauge("bound_claims_without_disk", "Claims that are Bound, and whose disk waits for a lower pod.", s.BoundWithoutDisk)
	gauge("projected_volumes", "Shared upper volumes that are projected down.", s.Projected)
	gauge("releasing_volumes", "Volumes whose claim has gone, and that have yet to go.", s.Releasing)
	gauge("retained_volumes", "Volumes that keep a disk and have no claim.", s.Retained)
	gauge("lost_volumes", "Volumes whose disk cannot be found.", s.Lost)
	gauge("orphans", "Lower claims and volumes that nothing in the upper cluster accounts for.", s.Orphans)
	gauge("orphan_deletion_stopped", "1 while there are too many orphans for any to be deleted.", stopped)
	gauge("pending_snapshots", "Snapshots that are being taken, or wait for a disk.", s.Snapshots.Pending)
	gauge("failed_snapshots", "Snapshots that show an error.", s.Snapshots.Failed)
	gauge("ready_snapshots", "Snapshots that can be restored.", s.Snapshots.Ready)
	gauge("lost_snapshots", "Snapshots whose data cannot be found.", s.Snapshots.Lost)
	gauge("releasing_snapshots", "Snapshots that are deleted, and have yet to go.", s.Snapshots.Releasing)
	gauge("retained_snapshots", "Snapshots that were kept on purpose, and have no upper content.", s.Snapshots.Retained)
	gauge("orphaned_snapshots", "Snapshots whose upper content has vanished.", s.Snapshots.Orphans)
	counter("reconciles_total", "Times that a volume was looked at.", s.Reconciles)
	counter("reads_total", "Live reads of either cluster.", s.Reads)
	counter("writes_total", "Writes to either cluster.", s.Writes)
	counter("errors_total", "Reads and writes that failed.", s.Errors)
	header("bind_seconds", "summary", "Time from taking on a claim until it is Bound.")
	fmt.Fprintf(out, "tandem_syncer_bind_seconds_sum %g\ntandem_syncer_bind_seconds_count %d\n", s.BindTime.Seconds(), s.Binds)
}
