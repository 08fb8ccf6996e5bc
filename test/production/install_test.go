package production

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

const firstRelease = "bdc45a6"

// install runs the page's commands up to the check. An authorizer takes a moment to see new permissions, so that is repeated.
func (d *desk) install(upperFlags string) (checked string) {
	d.Helper()
	d.run(d.part("lower", ""), d.part("credential", ""), d.part("upper", upperFlags), d.command("rollout status"))
	return d.await(d.command("tandem check"), "")
}

// uninstall also shows that nothing is left that could hold a claim, and that deleting one now keeps its data.
func (d *desk) uninstall(flags string, claims ...string) {
	d.Helper()
	d.run(append([]string{`FLAGS="$FLAGS ` + flags + `"`}, d.blocks("Uninstall")...)...)
	const kinds = "deployment,pod,pdb,secret,serviceaccount,role,rolebinding,clusterrole,clusterrolebinding,csistoragecapacity"
	left := d.run("for c in upper lower; do $c -n tandem get " + kinds + " -o name; done")
	if strings.Contains(left, "syncer") || strings.Contains(left, "csistoragecapacity") || strings.Contains(left, "secret") {
		d.Errorf("after uninstalling there is still:\n%s", left)
	}
	d.expect(d.run("kubectl tandem get -n $OWNER"), fmt.Sprintf(`^NAME.*\n(\w+ +Retired .*\n){%d}$`, len(claims)))
	volumes := d.run("upper -n $OWNER get pvc -o 'jsonpath={.items[*].spec.volumeName}'")
	d.run("upper -n $OWNER delete pod --all --force", "upper -n $OWNER delete pvc --all --timeout=90s", "upper delete pv --timeout=90s "+volumes)
	for _, name := range claims {
		d.assertHolds(name, name)
	}
	d.expect(d.run("lower -n $OWNER get pvc -o 'jsonpath={.items[*].metadata.finalizers}'"), `^(\["kubernetes.io/pvc-protection"\] ?)+$`)
}

func TestInstallAddCapabilitiesSitOutAnOutageAndUninstall(t *testing.T) {
	d := newDesk(t)
	network := lower.Proxy(t)
	d.env = append(d.env, "LOWER="+network.Kubeconfig(lower.Config))
	k := startKubelet(t)

	t.Log("Before the installation, check says what is missing.")
	output, err := d.try(d.tandem("check --leader-elect $FLAGS"))
	if err == nil {
		t.Error("check exits with 0")
	}
	d.expect(output, `(?s)Error: upper class \S+ does not exist.*may not.* deploy/upper.yaml\n.* deploy/upper-leader-election.yaml\n.* deploy/lower.yaml\n`)

	_, err = d.try(d.part("credential", ""))
	d.expect(fmt.Sprint(err), "first apply kubectl tandem install lower")

	t.Log("At most eight commands lead to a Bound claim, and none needs a file.")
	if commands := strings.Count(d.blocks("Install")[0], "\n"); commands > 8 {
		t.Errorf("the installation takes %d commands", commands)
	}
	d.expect(d.run(d.blocks("Install")[0]), `(?s)successfully rolled out\nNo problems found.*tandem-trial condition met\n$`)
	trial := d.run("upper get pvc tandem-trial -o 'jsonpath={.spec.volumeName}'")
	d.run("upper delete pod tandem-trial --force", "kubectl tandem install trial $FLAGS | upper delete --ignore-not-found -f -",
		"upper wait --for=delete --timeout=90s pv/"+trial)

	t.Log("One replica serves, and only that one has metrics.")
	replicas := k.awaitRoles("serving", "standing by")
	d.addClaim("db")
	d.addPod("db")
	d.write("db")
	awaitMetrics(t, replicas[0], "tandem_syncer_bound_claims", 1)
	if text, err := replicas[1].get("/metrics"); text != "" || err != nil {
		t.Errorf("the standby's metrics are %q, with error %v", text, err)
	}

	t.Log("check warns before the token expires, until it is renewed.")
	d.expect(d.run(d.part("credential", "--token-duration=1h"), d.command("tandem check")),
		`\nWarning: the lower token in Secret tandem/lower-kubeconfig-\S+ expires at .*\n  Fix: .*install credential.*\n$`)
	d.run(`mounted() { upper -n tandem get secret lower-kubeconfig-$OWNER -o "go-template={{.data.$1 | base64decode}}" > $1; }`,
		"mounted kubeconfig", "mounted token")
	d.expect(d.run(d.part("credential", ""), d.command("tandem check")), "No problems found")
	d.expect(d.run(`kubectl tandem check --lower-kubeconfig kubeconfig --account= $FLAGS`),
		`^Warning: the given lower token expires .*\n.*\n$`)

	t.Log("check notices swapped kubeconfigs, also with the syncer's own credentials.")
	output, _ = d.try(`kubectl tandem check --kubeconfig kubeconfig --lower-kubeconfig "$UPPER" $FLAGS`)
	d.expect(output, `^Error: the clusters are swapped.*\n  Fix: .*\n$`)
	d.expect(d.run(`kubectl tandem check --lower-kubeconfig kubeconfig $FLAGS`), "No problems found")

	t.Log("The capabilities come with one rolling update, which the replica without the lease does not block.")
	const flags = "--project --publish-capacity --placeholder-image=pause --snapshot-class=$CLASS=$LOWER_CLASS"
	d.create("lower", snapshotClass, d.id+"-disks", harness.Driver)
	d.run(d.part("lower", flags), d.part("upper", flags), d.command("rollout status"))
	k.awaitRoles("serving", "standing by")
	d.expect(d.run("upper -n tandem get deployment syncer-$OWNER -o 'jsonpath={..args}'"),
		`--project.*--publish-capacity.*--placeholder-image=pause.*--snapshot-class`)
	d.await(d.tandem("check --leader-elect $FLAGS "+flags),
		`^Warning: .* storageCapacity off\n.*--schedule-by-capacity.*\n.*upper-capacity-on.yaml\n$`)
	d.expect(d.run(d.part("upper", flags+" --schedule-by-capacity"), d.tandem("check --leader-elect $FLAGS "+flags)), "No problems found")
	d.addClaim("logs")
	d.addPod("logs")
	d.write("logs")

	t.Log("A lower outage makes the replicas unready and ends none, not even one that starts during it.")
	network.Cut()
	const outage = "cannot read the lower cluster"
	k.awaitRoles(outage, outage)
	before := k.started()
	d.run("upper -n tandem delete pod --all --timeout=90s")
	k.awaitRoles(outage, outage)
	d.await("upper -n tandem get deployment syncer-$OWNER -o 'jsonpath={.status.unavailableReplicas}'", "^2$")
	network.Restore()
	k.awaitRoles("serving", "standing by")
	if started := k.started() - before; started != 2 {
		t.Errorf("%d replicas were started, want 2", started)
	}

	t.Log("A further lower cluster gets a Deployment of its own.")
	d.expect(d.run(`kubectl tandem install upper --image "$IMAGE" --owner Edge.2 --node edge-2 --class edge-2=ssd |`,
		`upper apply --dry-run=server -f - | grep created`),
		`^deployment.apps/syncer-edge-2 created.*\npoddisruptionbudget.policy/syncer-edge-2 created.*\nstorageclass\S+/edge-2 created.*\n$`)
	t.Log("It can share the class.")
	d.expect(d.run(`kubectl tandem install upper --image "$IMAGE" --owner edge-2 --node edge-2 --class $CLASS=ssd --class-nodes site=edge |`,
		`upper apply --dry-run=server -f - -o 'jsonpath={..allowedTopologies}'`),
		`^\[{"matchLabelExpressions":\[{"key":"site","values":\["edge"\]}\]}\]$`)

	t.Log("The kustomize files give the same.")
	d.compareKustomize(flags)

	t.Log("Uninstalling keeps the data.")
	d.uninstall(flags, "db", "logs")
	output, _ = d.try(d.tandem("check $FLAGS"))
	d.expect(output, `Error: the CSIDriver has storageCapacity on, and .* has published none`)
}

func TestUpgradeFromTheFirstReleaseAndUninstall(t *testing.T) {
	binary := harness.BuildAt(t, firstRelease, "examples/syncer")
	d := newDesk(t)
	k := startKubelet(t)
	var kubeconfigs []string
	for _, site := range []struct {
		*harness.Cluster
		manifests []string
	}{{upper, []string{"upper", "upper-leader-election"}}, {lower, []string{"lower"}}} {
		for _, name := range site.manifests {
			text, err := exec.Command("git", "show", firstRelease+":deploy/"+name+".yaml").Output()
			d.must(err)
			path := filepath.Join(d.dir, name+".yaml")
			d.must(os.WriteFile(path, text, 0o600))
			d.must(site.Apply(t.Context(), path))
		}
		_, kubeconfig, err := site.ServiceAccount(t.Context(), "tandem", "syncer")
		d.must(err)
		kubeconfigs = append(kubeconfigs, kubeconfig)
	}
	d.addClass(upper, d.id, syncer.Provisioner)
	old := harness.Run(t, binary, "--upper-kubeconfig", kubeconfigs[0], "--lower-kubeconfig", kubeconfigs[1], "--leader-elect",
		"--owner", d.id, "--node", virtualNode, "--class", d.id+"="+d.id+"-disks")
	d.addClaim("db")
	d.addClaim("scratch")
	d.write("db")
	scratch := d.write("scratch")

	d.install("--no-classes")
	k.awaitRoles("standing by", "standing by")
	d.must(old.Signal(syscall.SIGTERM))
	d.must(old.Wait(t.Context()))
	k.awaitRoles("serving", "standing by")
	d.expect(d.run(d.blocks("Upgrade from the first release")...), fmt.Sprintf(`^NAMESPACE.*\n(.*\n)*%s +db +Bound .*\n%[1]s +scratch +Bound .*\n(.* Retired .*\n)*$`, d.id))

	t.Log("Once the records are rewritten, a claim of the first release takes its disk with it.")
	d.await("lower -n $OWNER get pvc -o 'jsonpath={.items[*].metadata.finalizers}'", `holder.* .*holder`)
	d.run("upper -n $OWNER delete pvc scratch", "upper wait --for=delete --timeout=90s pv/"+scratch.UpperVolume)
	if left := disks.Disks(d.id); len(left) != 1 {
		t.Errorf("the disks are %v, want that of db", left)
	}

	t.Log("The class can be made again with the present provisioner.")
	d.run(`upper delete storageclass "$CLASS"`, d.part("upper", ""))
	d.addClaim("logs")
	d.run("upper -n $OWNER annotate pvc logs volume.kubernetes.io/selected-node=$NODE")
	d.write("logs")
	d.uninstall("", "db", "logs")
}
