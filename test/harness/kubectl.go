package harness

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// Kubectl returns a command that runs kubectl as the administrator.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) *exec.Cmd {
	own := []string{"--kubeconfig", c.Kubeconfig, "--cache-dir", filepath.Join(c.dir, "kubectl")}
	return exec.CommandContext(ctx, filepath.Join(c.assets, "kubectl"), append(own, args...)...)
}

// Exec runs a command in a pod's first container, and returns its standard output.
func (c *Cluster) Exec(ctx context.Context, namespace, pod string, command ...string) (string, error) {
	return outputOf(c.Kubectl(ctx, append([]string{"exec", "--namespace", namespace, pod, "--"}, command...)...))
}

// Logs returns what a pod's first container has printed.
func (c *Cluster) Logs(ctx context.Context, namespace, pod string) (string, error) {
	return outputOf(c.Kubectl(ctx, "logs", "--namespace", namespace, pod))
}

// outputOf runs a command and returns its standard output. An error has its standard error.
func outputOf(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", cmd, err, strings.TrimSpace(stderr.String()))
	}
	return string(stdout), err
}
