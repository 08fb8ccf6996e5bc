package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// tetherEnv holds the binary that this process is to become.
const tetherEnv = "TANDEM_HARNESS_EXEC"

func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// tether returns a launcher, written to dir, that runs binary so that it dies with this process. envtest has no way
// to set Pdeathsig, so the launcher passes through this program, whose init asks for the signal and then becomes the
// binary under the same pid.
func tether(dir, binary string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	quote := func(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
	script := fmt.Sprintf("#!/bin/sh\n[ \"$1\" = --help ] && exec %[2]s --help\nexport %[1]s=%[2]s\nexec %[3]s \"$@\" %[4]d\n",
		tetherEnv, quote(binary), quote(self), os.Getpid())
	path := filepath.Join(dir, filepath.Base(binary))
	// A child forked while the script is open for writing would make it "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return path, os.WriteFile(path, []byte(script), 0o700)
}

func init() {
	binary := os.Getenv(tetherEnv)
	if binary == "" {
		return
	}
	args, parent := os.Args[1:len(os.Args)-1], os.Args[len(os.Args)-1]
	// The setting belongs to a thread, and init is locked to one.
	_, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_PDEATHSIG, uintptr(syscall.SIGKILL), 0)
	switch {
	case errno != 0:
		fmt.Fprintln(os.Stderr, "harness: prctl:", errno)
	case fmt.Sprint(os.Getppid()) != parent:
		fmt.Fprintln(os.Stderr, "harness: the parent is gone already")
	default:
		fmt.Fprintln(os.Stderr, "harness: exec:", syscall.Exec(binary, append([]string{binary}, args...), os.Environ()))
	}
	os.Exit(1)
}
