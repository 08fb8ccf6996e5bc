package move_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/tandem/tandem/test/harness"
)

// kubeconfig has a context of each site's name. The upper one is current, with the test's namespace.
func (f *fixture) kubeconfig(credentials func(*site) *rest.Config) string {
	all := clientcmdapi.NewConfig()
	for _, s := range []*site{upper, east, west} {
		config := credentials(s)
		all.Clusters[s.name] = &clientcmdapi.Cluster{Server: config.Host, CertificateAuthorityData: config.CAData}
		all.AuthInfos[s.name] = &clientcmdapi.AuthInfo{
			Token: config.BearerToken, ClientCertificateData: config.CertData, ClientKeyData: config.KeyData,
		}
		all.Contexts[s.name] = &clientcmdapi.Context{Cluster: s.name, AuthInfo: s.name, Namespace: f.namespace}
	}
	all.CurrentContext = upper.name
	path := filepath.Join(f.TempDir(), "config")
	f.must(clientcmd.WriteToFile(*all, path))
	return path
}

func asMover(s *site) *rest.Config { return s.asMover }
func asAdmin(s *site) *rest.Config { return s.Config }

func (f *fixture) plugin() string { return harness.Build(f, "../../examples/kubectl-tandem") }

// tandem runs the plugin. An error has what it wrote to its standard error.
func (f *fixture) tandem(kubeconfig string, args ...string) (out, notes string, err error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(f.ctx, f.plugin(), append(args, "--kubeconfig", kubeconfig)...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &stderr)
	}
	return string(stdout), stderr.String(), err
}

func (f *fixture) assertMatches(text, pattern string) {
	f.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		f.Errorf("want %s in:\n%s", pattern, text)
	}
}

// runbook runs the manual's command, with an image that the nodes have, and returns all that it prints.
func (f *fixture) runbook() string {
	variables := []string{"PLUGIN=" + f.plugin(), "IMAGE=" + harness.ShellImage, "NS=" + f.namespace, "CLAIM=" + db, "TARGET_OWNER=west"}
	for name, s := range map[string]*site{"UPPER": upper, "LOWER": east, "TARGET": west} {
		path, err := s.WriteKubeconfig(s.asMover)
		f.must(err)
		variables = append(variables, name+"="+path)
	}
	const kubectl = `kubectl() { shift; "$PLUGIN" "$@" --image "$IMAGE" 2>&1; }` + "\n"
	return harness.Shell(f, kubectl+harness.Blocks(f, "moving.md", "Move a PVC to another lower cluster")[0], variables...)
}

// The command is killed once, in the midst of its work, and its second run has to wait out the first one's Lease.
func TestMoveKeepsADatabase(t *testing.T) {
	f := setUp(t)
	west.node.AddPostgres(t)
	bin, kubeconfig := east.node.AddPostgres(t), f.kubeconfig(asMover)
	f.seed(db, claimSpec("waits", "256Mi"), "chown 1000:1000 .; chmod 700 .")
	pod := newPod(f.namespace, "db-0", db)
	pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1000)), RunAsGroup: new(int64(1000))}
	pod.Spec.Containers[0].Image = harness.PostgresImage
	pod.Spec.Containers[0].Command = []string{"sh", "-ec", `[ -e /data/PG_VERSION ] || "$0/initdb" --no-sync --data-checksums /data
		exec "$0/postgres" -D /data -k /tmp -c listen_addresses=`, bin}
	pod.Spec.TerminationGracePeriodSeconds = new(int64(60))
	query := func(in *site, sql string) (answer string) {
		harness.Eventually(t, "the database", func() (err error) {
			answer, err = in.Exec(f.ctx, f.namespace, pod.Name, bin+"/psql", "-h", "/tmp", "-qAt", "-c", sql, "postgres")
			return err
		})
		return answer
	}
	const digest = "select count(*), md5(string_agg(note, '' order by id)) from orders"
	f.addPod(upper, pod)
	f.run(east, f.awaitScheduled(pod.Name, east))
	query(east, "create table orders as select id, md5(random()::text) as note from generate_series(1, 50000) id")
	rows := query(east, digest)
	f.assertMatches(rows, `^50000\|`)

	command := []string{"move", db, "--to", "west", "--image", harness.ShellImage}
	_, _, err := f.tandem(kubeconfig, command...)
	f.refused(err, "pod db-0 uses claim")
	f.must(east.Kubectl(f.ctx, "-n", f.namespace, "delete", "pod", pod.Name).Run())
	f.must(upper.Client.CoreV1().Pods(f.namespace).Delete(f.ctx, pod.Name, *metav1.NewDeleteOptions(0)))
	out, notes, err := f.tandem(kubeconfig, append(command, "--dry-run")...)
	f.must(err)
	f.assertMatches(notes+out, `snapshots are not moved.*\n.* can be moved from "east" to "west"`)
	equal(t, "disks made by a dry run", west.disks.Made(f.namespace), 0)

	first := harness.Run(t, f.plugin(), append(command, "--kubeconfig", kubeconfig)...)
	harness.Eventually(t, "the copy to begin", func() error {
		if !strings.Contains(first.Output(), "Copying") {
			return errors.New(first.Output())
		}
		return nil
	})
	f.must(first.Signal(os.Kill))
	<-first.Done()
	out = f.runbook()
	f.assertMatches(out, `Preparing\n.*Copying 0 of \d+\.\dMi\n(?s:.*)i/s, 0s left\n.*Verifying\n.*Switching\n.* has its disk in "west"`)

	f.addPod(upper, pod)
	f.run(west, f.awaitScheduled(pod.Name, west))
	equal(t, "the rows", query(west, digest), rows)

	equal(t, "old disks", len(f.disksIn(east)), 1)
	lines := strings.Split(strings.TrimSpace(out), "\n")
	harness.Shell(t, lines[len(lines)-1])
	harness.Eventually(t, "the old disk to go", func() error {
		if disks := f.disksIn(east); len(disks) > 0 {
			return fmt.Errorf("there is %v", disks)
		}
		return nil
	})
	equal(t, "the rows without the old disk", query(west, digest), rows)
}

// The namespace has another name in west.
func TestAllEmptiesALowerClusterAndListsWhatStays(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "mapped-")
	busy := f.seed("busy", claimSpec("waits", "8Mi"), "echo source >file")
	cloneSpec := claimSpec("waits", "8Mi")
	cloneSpec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: "busy"}
	clone := f.seed("clone", cloneSpec, "echo changed >>file")
	f.addPod(upper, newPod(f.namespace, "app", "busy"))
	f.addClaim("never-used", claimSpec("waits-in-both", "8Mi"))
	f.must(upper.Kubectl(f.ctx, "-n", f.namespace, "wait", "pvc/never-used", "--for=jsonpath={.status.phase}=Bound", "--timeout=90s").Run())
	kept := f.seed("kept", claimSpec("retains", "8Mi"), "").claim.Spec.VolumeName
	f.must(upper.Kubectl(f.ctx, "-n", f.namespace, "delete", "pvc/kept").Run())
	f.must(upper.Kubectl(f.ctx, "wait", "pv/"+kept, "--for=jsonpath={.status.phase}=Released", "--timeout=90s").Run())

	kubeconfig := f.kubeconfig(asMover)
	command := []string{"move", "--from", "east", "--all", "--to", "west", "-n", f.namespace, "--image", harness.ShellImage}
	out, _, err := f.tandem(kubeconfig, command...)
	f.refused(err, `claims and volumes that stay in "east": 2`)
	f.assertMatches(out, `pvc/\S+/busy +pod app uses claim.*\npv/`+kept+` +it keeps a disk for no claim.*\n`+
		`.*\n.*patch pv .* &&\n.*patch pv .*\n$`)
	f.assertServes(west, clone)
	f.assertServes(east, busy)
	equal(t, "the clone's source", f.claim("clone").Spec.DataSource.Name, "busy")
	equal(t, "the files of the unused claim", f.onNode(west, f.diskOf("never-used", west), "ls -A"), "")

	out, _, _ = f.tandem(kubeconfig, append(command, "--dry-run", "-o", "json")...)
	var left struct {
		Items            []struct{ Name, Error string }
		UnclaimedVolumes []string
	}
	f.must(json.Unmarshal([]byte(out), &left))
	f.assertMatches(fmt.Sprint(left), `^\{\[\{busy pod app uses [^}]*\}\] \[`+kept+`\]\}$`)
}
