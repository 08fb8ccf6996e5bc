package harness

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/tandem/tandem/test/internal/stock"
)

// programSpec says how to run one of the stock CSI programs.
type programSpec struct {
	name string
	args []string
	// started is what it logs when it begins its work.
	started string
	// node is set for a program that serves one node only.
	node string
}

// A call that a test holds must not time out, or the program would repeat it.
const callTimeout = "--timeout=1h"

func csiProvisioner(socket string, capacity bool) programSpec {
	args := []string{"--csi-address=" + socket, callTimeout, "--extra-create-metadata", "--strict-topology", "--immediate-topology=false"}
	if capacity {
		args = append(args, "--enable-capacity", "--capacity-ownerref-level=-1", "--capacity-poll-interval=1s",
			"--kube-api-capacity-qps=1000", "--kube-api-capacity-burst=2000")
	}
	return programSpec{name: "csi-provisioner", args: args, started: "Started provisioner controller"}
}

func csiResizer(socket string) programSpec {
	args := []string{"--csi-address=" + socket, callTimeout, "--workers=100", "--handle-volume-inuse-error=false"}
	return programSpec{name: "csi-resizer", args: args, started: "Starting external resizer"}
}

// csiSnapshotter serves all contents, or only those of a node.
func csiSnapshotter(socket, node string) programSpec {
	// It drops a retry that comes before its informer has shown its own last write, and only a resync takes that up again.
	args := []string{"--csi-address=" + socket, callTimeout, "--extra-create-metadata", "--resync-period=3s"}
	if node != "" {
		args = append(args, "--node-deployment")
	}
	return programSpec{name: "csi-snapshotter", args: args, node: node, started: "Starting CSI snapshotter"}
}

func snapshotController() programSpec {
	return programSpec{name: "snapshot-controller", started: "Starting snapshot controller"}
}

// program is a stock CSI program at work for a cluster. RestoreEtcd gives it a new process.
type program struct {
	programSpec
	command []string

	mu      sync.Mutex
	process *Process // Nil while none should be running.
	stopped bool
}

func (c *Cluster) startProgram(ctx context.Context, spec programSpec) (*program, error) {
	binary, err := stock.Program(ctx, spec.name)
	if err != nil {
		return nil, err
	}
	p := &program{programSpec: spec, command: append([]string{
		// csi-provisioner prefers this variable to its flag, and the user's may name a real cluster.
		"KUBECONFIG=" + c.Kubeconfig, "NAMESPACE=kube-system", "NODE_NAME=" + spec.node,
		"GORACE=report_bugs=0", // Their races are not ours to find.
		binary, "--kubeconfig=" + c.Kubeconfig, "--kube-api-qps=1000", "--kube-api-burst=2000",
		"--retry-interval-start=20ms", "--retry-interval-max=1s",
	}, spec.args...)}
	c.onStop(p.stop)
	c.mu.Lock()
	c.programs = append(c.programs, p)
	c.mu.Unlock()
	return p, p.launch(ctx)
}

func (c *Cluster) allPrograms() []*program {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.programs)
}

// launch returns once a new process has begun its work. It does nothing after stop.
func (p *program) launch(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		return nil
	}
	process, err := StartProcess("env", p.command...)
	if err != nil {
		return err
	}
	p.process = process
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		<-process.Done()
		cancel(fmt.Errorf("it ended: %w", process.err))
		p.reportCrash(process)
	}()
	return Poll(ctx, p.name, func() error {
		if !strings.Contains(process.Output(), p.started) {
			return fmt.Errorf("it has not logged %q:\n%s", p.started, process.output.tail())
		}
		return nil
	})
}

// reportCrash explains what tests would otherwise see only as a wait that never ends.
func (p *program) reportCrash(ended *Process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.process == ended {
		fmt.Fprintf(os.Stderr, "harness: %s ended by itself (%v):\n%s\n", p.name, ended.err, ended.output.tail())
	}
}

func (p *program) kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.process != nil {
		p.process.Kill()
		p.process = nil
	}
}

func (p *program) stop() {
	p.mu.Lock()
	p.stopped = true
	p.mu.Unlock()
	p.kill()
}
