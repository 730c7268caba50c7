//go:build !linux

package harness

import "syscall"

const canShareAPort = false

func endWithParent() *syscall.SysProcAttr { return nil }

func frozen(int) error { return nil }
