//go:build !linux

package local

import (
	"os/exec"
	"strconv"
	"syscall"
)

// startTied starts a child, and a shell that kills it once our end of a pipe
// closes, which it does however this process ends.
func startTied(cmd *exec.Cmd) (release func(), err error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	guard := exec.Command("sh", "-c", `read -r line || kill -9 "$0"`, strconv.Itoa(cmd.Process.Pid))
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := guard.StdinPipe()
	if err == nil {
		err = guard.Start()
	}
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, err
	}
	return func() {
		_, _ = pipe.Write([]byte("\n"))
		_ = guard.Wait()
	}, nil
}
