package node_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

// database is a StatefulSet whose claim has a data source, unless that is null. It notes each start on its disk.
func database(bin, name, size, source string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: %[2]s}
spec:
  serviceName: %[2]s
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec:
      nodeSelector: <here>
      securityContext: {runAsUser: 1000, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: postgres
          image: localhost/postgres:1
          env: [{name: PATH, value: "%[1]s:/usr/bin"}, {name: PGDATA, value: /data/db}]
          command:
            - sh
            - -ec
            - |
              uname -n >>/data/starts
              [ -e $PGDATA ] || initdb --no-sync --no-locale --wal-segsize=1 --set shared_buffers=8MB
              exec postgres
          readinessProbe: {exec: {command: [psql, postgres, -c, select]}, periodSeconds: 2, timeoutSeconds: 30}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {storageClassName: <id>, accessModes: [ReadWriteOnce], resources: {requests: {storage: %[3]s}}, dataSource: %[4]s}`,
		bin, name, size, source)
}

func snapshotClass(name, driver string) string {
	return "{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshotClass, metadata: {name: " + name + "}, " +
		"deletionPolicy: Delete, driver: " + driver + "}"
}

func (f *fixture) sql(pod, statements string) string {
	f.t.Helper()
	output := f.run("exec", pod, "--", "psql", "postgres", "--tuples-only", "--no-align", "--quiet", "--command", statements)
	return strings.TrimSpace(output)
}

func (f *fixture) checkRows(pod string, want int) {
	f.t.Helper()
	must(f.t, equal(f.sql(pod, "select count(*), sum(id) from items"), fmt.Sprintf("%d|%d", want, want*(want+1)/2)))
}

func (f *fixture) diskSize(pod string) string {
	f.t.Helper()
	return strings.Fields(f.run("exec", pod, "--", "df", "--block-size=M", "--output=size", "/data"))[1]
}

func TestPostgreSQLKeepsItsRows(t *testing.T) {
	parallel(t)
	bin := node.AddPostgres(t)
	apply := lower.Kubectl(t.Context(), "apply", "--filename", "-")
	apply.Stdin = strings.NewReader(snapshotClass("disks", harness.Driver))
	must(t, apply.Run())
	f := newFixture(t, append(withKubeletPort(), "--snapshot-class", "postgres=disks")...)
	f.apply(snapshotClass("postgres", syncer.StandInDriver), database(bin, "db", "100Mi", "null"))
	first := f.awaitReady("app=db", 1)[0]
	f.sql("db-0", "create table items as select generate_series(1, 1000) as id")

	t.Log("The pod is deleted.")
	f.run("delete", "pod/db-0", "--wait=false")
	f.awaitGone(first)
	second := f.awaitReady("app=db", 1)[0]
	f.checkRows("db-0", 1000)

	t.Log("The disk grows under the running pod.")
	must(t, equal(f.diskSize("db-0"), "100M"))
	f.run("patch", "pvc/data-db-0", "--patch", `{"spec":{"resources":{"requests":{"storage":"200Mi"}}}}`)
	f.run("wait", "pvc/data-db-0", "--for=jsonpath={.status.capacity.storage}=200Mi", "--timeout="+harness.Patience.String())
	must(t, equal(f.diskSize("db-0"), "200M"))

	t.Log("The provider is killed and starts again. The database does not.")
	f.provider.Kill()
	f.startProvider()
	harness.Eventually(t, "exec to work again", func() error {
		_, err := upper.Exec(t.Context(), f.namespace, "db-0", "true")
		return err
	})
	f.checkRows("db-0", 1000)
	must(t, equal(f.awaitReady("app=db", 1)[0].UID, second.UID))

	t.Log("A restore has the rows of its snapshot, and a clone those of its source.")
	// The driver copies file by file, so the database must have nothing left to write.
	f.sql("db-0", "checkpoint")
	f.apply(`
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata: {name: before}
spec: {volumeSnapshotClassName: postgres, source: {persistentVolumeClaimName: data-db-0}}`)
	f.run("wait", "volumesnapshot/before", "--for=jsonpath={.status.readyToUse}=true", "--timeout="+harness.Patience.String())
	f.sql("db-0", "insert into items select generate_series(1001, 2000)")
	f.sql("db-0", "checkpoint")
	f.apply(
		database(bin, "restored", "200Mi", "{apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: before}"),
		database(bin, "clone", "200Mi", "{kind: PersistentVolumeClaim, name: data-db-0}"))
	f.awaitReady("app in (restored, clone)", 2)
	f.checkRows("restored-0", 1000)
	f.checkRows("clone-0", 2000)
	f.sql("clone-0", "delete from items")
	f.checkRows("db-0", 2000)

	must(t, equal(f.run("exec", "restored-0", "--", "cat", "/data/starts"), "db-0\ndb-0\nrestored-0\n"))
	f.run("delete", "statefulsets", "--all", "--wait=false")
}
