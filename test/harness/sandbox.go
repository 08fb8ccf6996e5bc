package harness

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
)

const (
	// nodeRoot is who the node's root is to the machine: a user that owns nothing there.
	nodeRoot  = 200000
	nodeUsers = 65536

	nodePath = "/run/tools/usr/bin:/run/tools/usr/sbin:/run/tools/bin:/run/assets:/usr/sbin:/usr/bin:/sbin:/bin"
)

// enterSandbox runs as the machine's root, in a mount namespace of its own. It puts the node's folder and programs under
// /run, since the node's root may have no right to the folders that they are in. Then it gives up being root.
const enterSandbox = `dir=$1 tools=$2 assets=$3 users=$4 name=$5
mount --no-mtab --bind "$tools" "$dir/tools"
mount --no-mtab --bind "$assets" "$dir/assets"
mount --no-mtab --rbind "$dir" /run
cd /
exec nsenter --user="$users" unshare --mount --net --uts --ipc --pid --fork --mount-proc sh -e /run/init.sh "$name"`

// sandbox is a set of namespaces that can change nothing on the machine, and whose only network is their own loopback.
type sandbox struct {
	pid  int // A process in every namespace but that of the pids, where its children are.
	stop func()
}

// startSandbox gives dir to the sandbox's root, for whom it is /run.
func startSandbox(dir, assets, hostname string) (*sandbox, error) {
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, nodeRoot, nodeRoot))
	})
	if err != nil {
		return nil, err
	}
	users := exec.Command("cat")
	users.SysProcAttr = inUserNamespace()
	stopUsers, err := startUntilEOF(users)
	if err != nil {
		return nil, err
	}
	defer stopUsers()

	var stderr output
	cmd := exec.Command("unshare", "--mount", "sh", "-ec", enterSandbox, "sh",
		dir, nodeTools(), assets, fmt.Sprintf("/proc/%d/ns/user", users.Process.Pid), hostname)
	cmd.Env, cmd.Stderr, cmd.SysProcAttr = []string{"PATH=" + nodePath}, &stderr, childAttributes()
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	stop, err := startUntilEOF(cmd)
	if err != nil {
		return nil, err
	}
	if !bufio.NewScanner(stdout).Scan() {
		stop()
		return nil, fmt.Errorf("making the node's namespaces: %s", stderr.tail())
	}
	return &sandbox{pid: cmd.Process.Pid, stop: stop}, nil
}

// startUntilEOF starts a command that ends when its standard input is closed, as it is if this process dies.
func startUntilEOF(cmd *exec.Cmd) (stop func(), err error) {
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return func() {
		_ = stdin.Close()
		_ = cmd.Wait()
	}, cmd.Start()
}

func (s *sandbox) proc(path string) string { return filepath.Join("/proc", strconv.Itoa(s.pid), path) }

// nsenter returns the arguments with which nsenter runs a command as the sandbox's root.
func (s *sandbox) nsenter(command ...string) []string {
	return append([]string{
		"--target", strconv.Itoa(s.pid), "--user", "--mount", "--net", "--uts", "--ipc", "--pid=" + s.proc("ns/pid_for_children"),
		"--", "/usr/bin/env", "--ignore-environment", "PATH=" + nodePath,
	}, command...)
}

func (s *sandbox) command(ctx context.Context, command ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "nsenter", s.nsenter(command...)...)
}
