//go:build !linux

package harness

import "syscall"

// Only Linux has a parent-death signal. Elsewhere a parent that crashes leaves its children running.

func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func tether(_, binary string) (string, error) { return binary, nil }
