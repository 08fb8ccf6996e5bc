//go:build !linux

package harness

import (
	"errors"
	"syscall"
)

// Only Linux has namespaces. Elsewhere CheckNode fails before either of these is called.

func inUserNamespace() *syscall.SysProcAttr { return nil }

func (*sandbox) inNetwork(func() error) error { return errors.ErrUnsupported }
