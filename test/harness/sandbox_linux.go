package harness

import (
	"errors"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

func inUserNamespace() *syscall.SysProcAttr {
	ids := []syscall.SysProcIDMap{{ContainerID: 0, HostID: nodeRoot, Size: nodeUsers}}
	return &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids, GidMappingsEnableSetgroups: true}
}

// inNetwork calls open on a thread that is in the sandbox's network. A socket stays in the network that it was made in.
func (s *sandbox) inNetwork(open func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	outside, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer func() { _ = outside.Close() }()
	inside, err := os.Open(s.proc("ns/net"))
	if err != nil {
		return err
	}
	defer func() { _ = inside.Close() }()
	if err := unix.Setns(int(inside.Fd()), unix.CLONE_NEWNET); err != nil {
		return err
	}
	return errors.Join(open(), unix.Setns(int(outside.Fd()), unix.CLONE_NEWNET))
}
