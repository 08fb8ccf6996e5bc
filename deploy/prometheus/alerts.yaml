# A Prometheus rule file. For the Prometheus Operator, this is the spec of a PrometheusRule.
groups:
  - name: tandem-syncer
    rules:
      - alert: TandemSyncerAbsent
        # Only a replica that serves has metrics.
        expr: absent(tandem_syncer_bound_claims)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No syncer serves claims, or none is scraped.
          description: See kubectl -n tandem get pods, and their logs. Disks in use are not affected.
      - alert: TandemSyncerUnready
        # This one needs kube-state-metrics.
        expr: kube_deployment_status_replicas_available{namespace="tandem", deployment=~"syncer.*"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.deployment }} is ready."
          description: The lower cluster may be unreachable, or its token may have expired. See the pods' logs.
      - alert: TandemDataLost
        expr: tandem_syncer_lost_volumes > 0 or tandem_syncer_lost_snapshots > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A disk or snapshot cannot be found, or this is the wrong lower cluster.
          description: Delete nothing. See kubectl tandem get -A, and the Events with the reason VolumeLost.
      - alert: TandemOrphanDeletionStopped
        expr: tandem_syncer_orphan_deletion_stopped == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: So many lower claims are orphans that this may be the wrong upper cluster, or a restored one.
          description: See kubectl tandem orphans.
      - alert: TandemOrphans
        expr: tandem_syncer_orphans > 0 or tandem_syncer_orphaned_snapshots > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The lower cluster keeps data that nothing in the upper cluster accounts for.
          description: kubectl tandem orphans gives the way back.
      - alert: TandemClaimsPending
        expr: tandem_syncer_pending_claims > 0 unless increase(tandem_syncer_bind_seconds_count[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Claims wait for their disk, and none has been bound for a while.
          description: See kubectl tandem get -A, and kubectl tandem describe.
      - alert: TandemReleaseStuck
        expr: tandem_syncer_releasing_volumes > 0 or tandem_syncer_releasing_snapshots > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: For an hour there has been a deleted claim or snapshot that has yet to go below.
          description: A lower pod may still use it. See kubectl get events -n default.
      - alert: TandemSnapshotsFailing
        expr: tandem_syncer_failed_snapshots > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A snapshot shows an error.
          description: See kubectl get volumesnapshots -A.
      - alert: TandemRequestsFailing
        # A few conflicts are normal.
        expr: rate(tandem_syncer_errors_total[10m]) / (rate(tandem_syncer_reads_total[10m]) + rate(tandem_syncer_writes_total[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most of the syncer's requests fail.
          description: A cluster is unreachable or refuses them. See the Events with the reasons RequestRefused and RequestFailed.
