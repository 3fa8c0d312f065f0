//go:build unix && !linux

package testbroker

import "syscall"

func dieWithParent() *syscall.SysProcAttr { return nil }
