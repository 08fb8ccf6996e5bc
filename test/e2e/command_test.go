package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/test/harness"
)

// command starts examples/syncer. A flag given twice takes its later value.
func (f *fixture) command(flags ...string) *harness.Process {
	return harness.Run(f.T, harness.Build(f.T, "../../examples/syncer"), append([]string{
		"--upper-kubeconfig", upper.kubeconfig, "--lower-kubeconfig", lower.kubeconfig,
		"--owner", f.id, "--node", f.id, "--class", f.id + "=" + f.id,
	}, flags...)...)
}

// finish runs the command to its end, and returns its output.
func (f *fixture) finish(flags ...string) string {
	f.Helper()
	p := f.command(flags...)
	f.must(p.Wait(f.Context()))
	return p.Output()
}

func (f *fixture) assertSays(output, text string) {
	f.Helper()
	if !strings.Contains(output, text) {
		f.Errorf("want output with %q, got:\n%s", text, output)
	}
}

func (f *fixture) awaitOutput(p *harness.Process, text string) {
	f.Helper()
	harness.Eventually(f.T, "output with "+text, func() error {
		if !strings.Contains(p.Output(), text) {
			return errors.New(p.Output())
		}
		return nil
	})
}

func (f *fixture) terminate(p *harness.Process) {
	f.Helper()
	f.must(p.Signal(syscall.SIGTERM))
	f.must(p.Wait(f.Context()))
}

// listeningSockets counts a process's TCP sockets that are in the state LISTEN, which Linux writes as 0A.
func listeningSockets(t *testing.T, pid int) (n int) {
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	if err != nil || len(descriptors) == 0 {
		t.Fatalf("no descriptors of process %d: %v", pid, err)
	}
	open := map[string]bool{}
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor) // It may have been closed since.
		open[target] = true
	}
	for _, table := range []string{"tcp", "tcp6"} {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", pid, table)) // A machine may lack IPv6.
		for line := range strings.Lines(string(text)) {
			if columns := strings.Fields(line); len(columns) > 9 && columns[3] == "0A" && open["socket:["+columns[9]+"]"] {
				n++
			}
		}
	}
	return n
}

func TestCommandServesWithNoPortOrLeaseAndStopsCleanly(t *testing.T) {
	f := setUp(t, classes{})
	p := f.command("--qps", "20", "--mirror")
	volume, _ := f.provision("db")
	equal(t, "driver", f.up.volume(volume).Spec.CSI.Driver, harness.Driver)
	if runtime.GOOS == "linux" {
		equal(t, "listening sockets", listeningSockets(t, p.Pid()), 0)
	}
	f.must(absent(upper.Client.CoordinationV1().Leases("tandem").Get(t.Context(), "tandem-syncer-"+f.id, metav1.GetOptions{})))
	f.terminate(p)
}

func TestCommandFailsOverUnderLeaderElection(t *testing.T) {
	f := setUp(t, classes{})
	leader := f.command("--leader-elect")
	_, data := f.provision("first")
	standby := f.command("--leader-elect")
	f.awaitOutput(standby, "to acquire leader lease")
	f.provision("second")
	equal(t, "the standby serves", strings.Contains(standby.Output(), "Serving claims"), false)
	f.terminate(leader)
	f.provision("third")
	data.assertIntact()
	f.terminate(standby)
}

// It runs alone, because the command would adopt other tests' pairs too.
func TestCommandAdoptsAndRetires(t *testing.T) {
	f := setUpAlone(t, classes{})
	data := f.addTensilePair("db", nil)
	pair := "volume " + data.volume + " with lower claim " + f.id + "/db"
	owner := func() string { return f.up.volume(data.volume).Labels["tandem.internal/owner"] }
	finish := func(line string, flags ...string) {
		p := f.command(flags...)
		f.must(p.Wait(t.Context()))
		f.awaitOutput(p, line)
	}
	finish("adopt "+pair+": would be done", "--adopt", "--dry-run")
	equal(t, "owner after a dry run", owner(), "")
	p := f.command("--adopt")
	f.awaitOutput(p, "Serving claims")
	f.terminate(p)
	finish("let go of "+pair+": would be done", "--retire", "--dry-run")
	equal(t, "owner", owner(), f.id)
	finish("let go of "+pair+": done", "--retire")
	equal(t, "owner after retiring", owner(), "")
	equal(t, "provisioner after retiring", f.up.volume(data.volume).Annotations["pv.kubernetes.io/provisioned-by"], harness.Driver)
	data.assertIntact()
}

func TestCommandProjectsForPodsOnItsNodes(t *testing.T) {
	f := setUp(t, classes{})
	shared := f.addShared("files", corev1.ReadWriteMany, nil)
	p := f.command("--project", "--lower-kubeconfig", third.kubeconfig)
	f.up.addPod(f.up.newPod("app", "files"), f.id)
	below := side{t, third, f.id}
	equal(t, "source", *below.volume(below.awaitBound("files").Spec.VolumeName).Spec.NFS, *shared.Spec.NFS)
	f.terminate(p)
}
