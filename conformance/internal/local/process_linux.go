package local

import (
	"os/exec"
	"syscall"
)

// startTied starts a child that the kernel kills when this process ends. It gets
// its own process group, so that Ctrl-C leaves the order of shutdown to us.
func startTied(cmd *exec.Cmd) (release func(), err error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return func() {}, cmd.Start()
}
