//go:build unix && !linux

package testbroker

import "syscall"

func DieWithParent() *syscall.SysProcAttr { return nil }
