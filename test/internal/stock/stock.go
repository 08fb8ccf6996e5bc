// Package stock finds the stock CSI programs, which test/csiprograms/go.mod pins.
package stock

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
)

var (
	mu      sync.Mutex // Two builds at once would each compile what the programs share.
	answers = map[string]string{}
)

// Program returns the path of a program in Go's build cache. The first build takes minutes.
func Program(ctx context.Context, name string) (string, error) {
	return ask(ctx, "tool", "-n", name)
}

// SnapshotCRDs returns the folder with the CRDs that the snapshot programs need.
func SnapshotCRDs(ctx context.Context) (string, error) {
	// Building downloads the module.
	if _, err := Program(ctx, "snapshot-controller"); err != nil {
		return "", err
	}
	dir, err := ask(ctx, "list", "-m", "-f", "{{.Dir}}", "github.com/kubernetes-csi/external-snapshotter/client/v8")
	return filepath.Join(dir, "config", "crd"), err
}

// ask runs the go command in the programs' module, once for each question.
func ask(ctx context.Context, args ...string) (string, error) {
	mu.Lock()
	defer mu.Unlock()
	question := strings.Join(args, " ")
	if answer, ok := answers[question]; ok {
		return answer, nil
	}
	_, source, _, _ := runtime.Caller(0)
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Env, cmd.Stderr = filepath.Join(source, "../../../csiprograms"), append(os.Environ(), "GOWORK=off"), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s in %s: %w\n%s", question, cmd.Dir, err, &stderr)
	}
	answers[question] = strings.TrimSpace(string(out))
	return answers[question], nil
}
