// Package harness runs real Kubernetes control planes on loopback, with the stock CSI programs over the driver in
// package csidriver. StartKubelet plays the kubelet, and StartNode runs a real one.
//
// The binaries come from the folder that KUBEBUILDER_ASSETS names. Without them tests are skipped, unless CI=true, in
// which case they fail. A context given to a function here bounds that call alone: whatever the call starts runs until
// it is stopped. On Linux every child process dies with its parent.
package harness

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

const howToInstall = "run `make test`, which installs them from conda-forge with micromamba, mamba or conda, or set " +
	"KUBEBUILDER_ASSETS to a folder that holds etcd, kube-apiserver, kube-controller-manager and kube-scheduler"

// Assets returns the folder of binaries that KUBEBUILDER_ASSETS names.
func Assets() string { return os.Getenv("KUBEBUILDER_ASSETS") }

// UpperAssets returns the upper cluster's folder of binaries: TANDEM_UPPER_ASSETS, or else Assets.
func UpperAssets() string { return cmp.Or(os.Getenv("TANDEM_UPPER_ASSETS"), Assets()) }

// LowerAssets returns the lower cluster's folder of binaries: TANDEM_LOWER_ASSETS, or else Assets.
func LowerAssets() string { return cmp.Or(os.Getenv("TANDEM_LOWER_ASSETS"), Assets()) }

// Main is the body of a TestMain whose tests need control planes. It calls setup, runs the tests, cancels setup's
// context, calls teardown and exits. It tears down after a failed setup and on an interrupt too. Both setup and
// teardown may be nil. Without binaries it runs no test at all, and says so.
func Main(m *testing.M, setup func(ctx context.Context) (teardown func(), err error)) {
	os.Exit(run(m, setup))
}

func run(m *testing.M, setup func(ctx context.Context) (func(), error)) int {
	flag.Parse()
	if flag.Lookup("test.list").Value.String() != "" {
		return m.Run()
	}
	if err := checkAssets(Assets()); err != nil {
		if inCI() {
			fmt.Println("FAIL: CI=true allows no skip:", err)
			return 1
		}
		fmt.Println("SKIP: every test of this package:", err)
		return 0
	}

	ctrllog.SetLogger(klog.Background())
	ctx, cancel := context.WithCancel(context.Background())
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	var teardown func()
	var err error
	if setup != nil {
		teardown, err = setup(ctx)
	}
	finish := sync.OnceFunc(func() {
		cancel()
		if teardown != nil {
			teardown()
		}
		removeScratch()
	})
	defer finish()
	if err != nil {
		fmt.Println("FAIL: setup:", err)
		return 1
	}
	go func() {
		<-interrupts
		signal.Stop(interrupts)
		finish()
		os.Exit(1)
	}()
	return m.Run()
}

// Require applies Main's rule to one test, in a package whose other tests need no control plane.
func Require(t testing.TB) {
	t.Helper()
	SkipFor(t, checkAssets(Assets()))
}

// SkipFor skips a test for what the machine lacks, unless err is nil. Under CI=true it fails the test.
func SkipFor(t testing.TB, err error) {
	t.Helper()
	switch {
	case err == nil:
	case inCI():
		t.Fatal("CI=true allows no skip:", err)
	default:
		t.Skip(err)
	}
}

func inCI() bool { return os.Getenv("CI") == "true" }

func checkAssets(dir string) error {
	if dir == "" {
		return errors.New("no Kubernetes binaries: " + howToInstall)
	}
	for _, name := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		if _, err := exec.LookPath(filepath.Join(dir, name)); err != nil {
			return fmt.Errorf("no %s in %s: %s", name, dir, howToInstall)
		}
	}
	return nil
}

// scratch is the folder for files that belong to no cluster and no test.
var scratch struct {
	sync.Mutex
	dir string
}

func scratchDir() (string, error) {
	scratch.Lock()
	defer scratch.Unlock()
	var err error
	if scratch.dir == "" {
		scratch.dir, err = os.MkdirTemp("", "tandem-scratch-")
	}
	return scratch.dir, err
}

func removeScratch() {
	scratch.Lock()
	defer scratch.Unlock()
	_ = os.RemoveAll(scratch.dir)
	scratch.dir = ""
}
