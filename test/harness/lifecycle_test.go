package harness_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/test/harness"
)

func TestClusterSurvivesARestartAndLeavesNothingWhenStopped(t *testing.T) {
	t.Parallel()
	own, err := harness.Start(t.Context(), harness.Options{NoControllerManager: true, NoScheduler: true})
	must(t, err)
	defer own.Stop()
	namespace := own.Namespace(t)
	get := func() error {
		_, err := own.Client.CoreV1().Namespaces().Get(t.Context(), namespace, metav1.GetOptions{})
		return err
	}
	must(t, own.RestartAPIServer())
	must(t, get())

	own.Stop()
	if get() == nil {
		t.Error("the API server still answers")
	}
	if _, err := os.Stat(filepath.Dir(own.Kubeconfig)); !os.IsNotExist(err) {
		t.Errorf("the cluster's folder is left: %v", err)
	}
}

func TestCommandIsBuiltOnceAndCanBeStoppedOrKilled(t *testing.T) {
	t.Parallel()
	binary := harness.Build(t, "testdata/waiter")
	if again := harness.Build(t, "./testdata/waiter"); again != binary {
		t.Errorf("built both %s and %s", binary, again)
	}
	stopped, killed := harness.Run(t, binary), harness.Run(t, binary)
	harness.Eventually(t, "the command's output", func() error {
		if output := stopped.Output(); output != "waiting\n" {
			return fmt.Errorf("got %q", output)
		}
		return nil
	})
	must(t, stopped.Signal(syscall.SIGTERM))
	must(t, stopped.Wait(t.Context()))

	killed.Kill()
	var exit *exec.ExitError
	if err := killed.Wait(t.Context()); !errors.As(err, &exit) {
		t.Errorf("a killed process ended with %v", err)
	}
}
