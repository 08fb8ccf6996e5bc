// Package stock builds the stock CSI programs, which test/csiprograms/go.mod pins, into the repository's .tools.
//
// They are built with the race detector if the caller was, because the two then share their compiled dependencies.
package stock

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
)

// building is held during a build. Two at once would each compile what the programs share.
var building sync.Mutex

// Program returns the path of a program, which it builds unless that was done for today's pins.
func Program(ctx context.Context, name string) (string, error) {
	return once(name, func(path string) error {
		tools, err := goCommand(ctx, "list", "tool")
		if err != nil {
			return err
		}
		for _, tool := range strings.Fields(tools) {
			if filepath.Base(tool) == name {
				_, err := goCommand(ctx, "build", fmt.Sprintf("-race=%t", raceEnabled()), "-buildvcs=false", "-ldflags=-s -w", "-o", path, tool)
				return err
			}
		}
		return fmt.Errorf("%q is no tool of %s/go.mod", name, moduleDir())
	})
}

// SnapshotCRDs returns the folder with the CRDs that the snapshot programs need.
func SnapshotCRDs(ctx context.Context) (string, error) {
	return once("snapshot-crds", func(path string) error {
		const client = "github.com/kubernetes-csi/external-snapshotter/client/v8"
		if _, err := goCommand(ctx, "mod", "download", client); err != nil {
			return err
		}
		dir, err := goCommand(ctx, "list", "-m", "-f", "{{.Dir}}", client)
		if err != nil {
			return err
		}
		return os.CopyFS(path, os.DirFS(filepath.Join(dir, "config", "crd")))
	})
}

// once returns the path of a file or folder for today's pins. If it is missing, create makes it at another path first,
// so that no other process sees half of it.
func once(name string, create func(path string) error) (string, error) {
	pins, err := os.ReadFile(filepath.Join(moduleDir(), "go.mod"))
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(pins)
	dir := filepath.Join(moduleDir(), "../../.tools", fmt.Sprintf("csi-%x", sum[:6]))
	if raceEnabled() {
		dir += "-race"
	}
	path := filepath.Join(dir, name)

	building.Lock()
	defer building.Unlock()
	if exists(path) {
		return path, nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp(dir, "partial-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	if err := create(filepath.Join(scratch, name)); err != nil {
		return "", err
	}
	if err := os.Rename(filepath.Join(scratch, name), path); err != nil && !exists(path) {
		return "", err
	}
	return path, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func raceEnabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func moduleDir() string {
	_, source, _, _ := runtime.Caller(0)
	return filepath.Join(source, "../../../csiprograms")
}

// goCommand runs the go command in the programs' module, and returns what it prints.
func goCommand(ctx context.Context, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Env, cmd.Stderr = moduleDir(), append(os.Environ(), "GOWORK=off"), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s in %s: %w\n%s", strings.Join(args, " "), cmd.Dir, err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
