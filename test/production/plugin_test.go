package production

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

// These tests paste what the plugin prints into a shell, and look for the data afterwards.

// newServedDesk has a running syncer, and the claim db with data.
func newServedDesk(t *testing.T) (d *desk, stop func()) {
	t.Parallel()
	d = newDesk(t)
	d.addClass(upper, d.id, syncer.StandInDriver)
	stop = d.serve()
	d.addClaim("db")
	d.write("db")
	d.awaitHolder()
	return d, stop
}

func (d *desk) awaitHolder() {
	d.Helper()
	d.await(`lower -n $OWNER get pvc db -o 'jsonpath={.metadata.annotations.tandem\.internal/record}'`, `"volume":`)
}

func (d *desk) serve() (stop func()) {
	d.Helper()
	connect := func(c *harness.Cluster) syncer.Cluster {
		return syncer.Cluster{Client: c.Client, Dynamic: dynamic.NewForConfigOrDie(c.Config), Informers: informers.NewSharedInformerFactory(c.Client, 0)}
	}
	above, below, classes := connect(upper), connect(lower), map[string]string{d.id: d.id + "-disks"}
	s, err := syncer.New(above, below, syncer.Options{Owner: d.id, Nodes: []string{virtualNode}, Classes: classes, SnapshotClasses: classes})
	d.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	above.Informers.Start(ctx.Done())
	below.Informers.Start(ctx.Done())
	done := make(chan error, 1)
	go func() { done <- s.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		d.must(<-done)
	})
	d.Cleanup(stop)
	return stop
}

// forceOut removes the upper claim db and its volume, as a restore of etcd from before them would.
func (d *desk) forceOut() {
	d.Helper()
	d.run(`VOLUME=$(upper -n $OWNER get pvc db -o 'jsonpath={.spec.volumeName}')`, "upper -n $OWNER delete pvc db",
		`upper patch pv "$VOLUME" -p '{"metadata":{"finalizers":null}}'`, `upper delete pv "$VOLUME"`)
}

func (d *desk) orphans() string { return d.tandem("orphans --owner $OWNER") }

func TestWayBackOfAnOrphanedClaimBringsItsDataBack(t *testing.T) {
	d, stop := newServedDesk(t)
	stop()
	d.forceOut()
	d.serve()
	output := d.run(d.orphans())
	d.expect(output, fmt.Sprintf(`SIZE +AGE\n%s +pvc/db +%[1]s +%[1]s/db +pvc-\S+ +1Gi +\d+[sm]`, d.id))
	d.follow(output)
	d.assertHolds(d.awaitBound("db").LowerClaim, "db")
	d.expect(d.run(d.orphans()+" -o json"), `"items": \[\]`)
}

func TestWayBackLeavesALaterClaimOfTheSameNameAlone(t *testing.T) {
	d, stop := newServedDesk(t)
	stop()
	d.forceOut()
	d.serve()
	d.addClaim("db")
	later := d.awaitBound("db")
	d.follow(d.run(d.orphans()))
	d.assertHolds(d.awaitBound("db-recovered").LowerClaim, "db")
	if now := d.awaitBound("db"); now.LowerVolume != later.LowerVolume {
		t.Errorf("the later claim has volume %s, and had %s", now.LowerVolume, later.LowerVolume)
	}
}

func TestWayBackOfARetainedDiskBringsItsDataBackAndCannotBeRepeated(t *testing.T) {
	d, _ := newServedDesk(t)
	volume := d.awaitBound("db").UpperVolume
	d.run(`upper patch pv `+volume+` -p '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'`, "upper -n $OWNER delete pvc db", "upper delete pv --timeout=90s "+volume)
	output := d.await(d.orphans(), `<none> +pv/pvc-`)
	d.follow(output)
	d.assertHolds("db-recovered", "db")
	if _, err := d.try(regexp.MustCompile(`kubectl .* patch pv .*'`).FindString(output)); err == nil {
		t.Error("the disk can be taken from its new claim")
	}
	d.run("lower -n $OWNER annotate pvc db-recovered tandem.internal/offer=$OWNER/$OWNER/again")
	d.addClaim("again")
	d.assertHolds(d.awaitBound("again").LowerClaim, "db")
}

func TestLostClaimStandsOutAndIsOfferedOnlyARestoredCopy(t *testing.T) {
	d, stop := newServedDesk(t)
	describe := d.tandem("describe db -n $OWNER")
	d.expect(d.run(describe), `(?s)State: +Bound\n.*Waits for: +nothing\n.*UPPER CLAIM +UPPER VOLUME +LOWER CLAIM +LOWER VOLUME\n.*Phase +Bound +Bound +Bound +Bound\n`)
	marks := d.run("lower -n $OWNER get pvc db -o 'jsonpath={.metadata.annotations.tandem\\.internal/record}'")
	c := d.awaitBound("db")
	stop()
	d.run(`lower -n $OWNER patch pvc db -p '{"metadata":{"finalizers":null}}'`, "lower -n $OWNER delete pvc db", "lower wait --for=delete --timeout=90s pv/"+c.LowerVolume)

	t.Log("A stranger's claim of that name is neither shown nor offered, and the loss shows before the syncer has seen it.")
	const claim = `{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"namespace": %[1]q, %[2]s},
		"spec": {"storageClassName": "%[1]s-disks", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}`
	d.create("lower", claim, d.id, `"name": "db"`)
	d.fileOn("db")
	d.expect(d.run(describe), `(?s)State: +!Lost\n.*Phase +Bound +Bound +<missing> +<missing>\n.*Next: Do not delete[^\n]*\n    kubectl get pv [^\n]*\n$`)
	d.serve()
	d.await("kubectl tandem get -A", d.id+` +db +!Lost `)

	d.create("lower", claim, d.id, fmt.Sprintf(`"name": "restored", "labels": {"tandem.internal/owner": %q},
		"annotations": {"tandem.internal/upper-volume": %q, "tandem.internal/record": %q}`, d.id, c.UpperVolume, marks))
	d.must(os.WriteFile(d.fileOn("restored"), []byte("from the backup"), 0o600))
	d.follow(d.await(describe, `(?s)Warning +VolumeLost.*Next: Lower claim \S+/restored `))
	d.assertHolds(d.awaitBound("db").LowerClaim, "from the backup")
}

func TestOrphanedSnapshotIsListedWithTheHandleThatBringsItBack(t *testing.T) {
	d, _ := newServedDesk(t)
	d.addSnapshotClasses()
	const snapshot = `{"apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshot", "metadata": {"namespace": %[1]q, "name": "nightly"},
		"spec": {"volumeSnapshotClassName": %[1]q, "source": {"persistentVolumeClaimName": "db"}}}`
	d.create("upper", snapshot, d.id)
	d.await("upper -n $OWNER get volumesnapshot nightly -o 'jsonpath={.status.readyToUse}'", "true")
	content := "volumesnapshotcontent/" + d.run("upper -n $OWNER get volumesnapshot nightly -o 'jsonpath={.status.boundVolumeSnapshotContentName}'")
	handle := d.run("upper get " + content + " -o 'jsonpath={.status.snapshotHandle}'")
	d.expect(d.run(d.orphans()), "^$")
	d.run(`upper patch `+content+` --type=merge -p '{"spec":{"deletionPolicy":"Retain"}}'`, "upper -n $OWNER delete --timeout=90s volumesnapshot nightly", "upper delete --timeout=90s "+content)
	d.expect(d.await(d.orphans(), "snapshotHandle "+regexp.QuoteMeta(handle)+","), `AGE\n<none> +volumesnapshotcontent/\S+ .* 1Gi .*\n\n`)
}

func TestPluginFollowsKubectlsHabits(t *testing.T) {
	d, _ := newServedDesk(t)
	config := clientcmdapi.NewConfig()
	for name, path := range map[string]string{"up": upper.Kubeconfig, "down": lower.Kubeconfig} {
		one, err := clientcmd.LoadFromFile(path)
		d.must(err)
		config.Clusters[name], config.AuthInfos[name] = one.Clusters[one.CurrentContext], one.AuthInfos[one.CurrentContext]
		config.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name, Namespace: d.id}
	}
	config.CurrentContext = "down"
	d.must(clientcmd.WriteToFile(*config, d.dir+"/both"))
	d.env = append(d.env, "KUBECONFIG="+d.dir+"/both")

	d.expect(d.run("kubectl tandem get"), "^$")
	d.expect(d.run("kubectl tandem get --context up"), fmt.Sprintf(`^NAME +STATE +OWNER +LOWER CLAIM +LOWER VOLUME +SIZE +AGE\ndb +Bound +%s +%[1]s/db +pvc-\S+ +1Gi +\w+\n$`, d.id))
	d.expect(d.run("kubectl tandem --context up get -ndefault -ojson"), `"items": \[\]`)
	d.expect(d.run("kubectl tandem describe pvc/db --context=up"), `Phase +Bound +Bound +<not read> +<not read>`)
	d.expect(d.run("kubectl tandem describe db --context=up --lower-context down -o json"), `"lowerVolume": \{`)
	_, err := d.try("kubectl tandem orphans --lower-context up --owner $OWNER")
	d.expect(fmt.Sprint(err), "error: the clusters are swapped")

	network := lower.Proxy(t)
	unreachable := network.Kubeconfig(lower.Config)
	network.Cut()
	output, err := d.try("kubectl tandem describe db --context=up --lower-kubeconfig " + unreachable)
	d.expect(output, `Phase +Bound +Bound +<not read>`)
	d.expect(fmt.Sprint(err), "error: cannot read the lower cluster")
}

func TestInstallTakesEveryFlagWithWhichTheSyncerServes(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	flagsOf := func(command string) sets.Set[string] {
		return sets.New(regexp.MustCompile(`(?m)^  -[a-z-]+\b`).FindAllString(d.run(command+" --help"), -1)...)
	}
	missing := flagsOf("syncer").Difference(flagsOf("kubectl tandem install"))
	// Those that the Deployment sets, those that end the process, and klog's.
	others := regexp.MustCompile(`^  -(upper-kubeconfig|listen|version|retire|lower-cluster-is-gone|drop-holder|destroy-disks|dry-run|` +
		`.*log.*|.*stderr.*|vmodule)$`)
	if missing.Len() == 0 {
		t.Error("the syncer lists no flags")
	}
	for name := range missing {
		if !others.MatchString(name) {
			t.Errorf("install lacks %s", name)
		}
	}
}
