package local

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/tenon/tenon/conformance/internal/kube"
)

// Process is a child that cannot outlive this process.
type Process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// StartProcess starts cmd, appending its output to the file log.
func StartProcess(cmd *exec.Cmd, log string) (*Process, error) {
	out, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = out.Close() }()
	cmd.Stdout, cmd.Stderr = out, out
	p := &Process{cmd: cmd, log: log, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux ties a child to the thread that started it, so that thread must last.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		release, err := startTied(cmd)
		started <- err
		if err == nil {
			_ = cmd.Wait()
			release()
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("%w (make builds what bin/ holds)", err)
	}
	return p, nil
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited returns the exit code and resource use, or nil while the process runs.
func (p *Process) Exited() *os.ProcessState {
	select {
	case <-p.exited:
		return p.cmd.ProcessState
	default:
		return nil
	}
}

// Kill sends SIGKILL and waits for the process to end.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// Stop sends SIGTERM and waits for the process to end, killing it after 30 seconds.
func (p *Process) Stop() {
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
	case <-time.After(30 * time.Second):
		p.Kill()
	}
}

// LogFile is the file that Logs reads.
func (p *Process) LogFile() string { return p.log }

// Logs is all the output so far, that of earlier runs included.
func (p *Process) Logs() string {
	data, _ := os.ReadFile(p.log)
	return string(data)
}

// waitFor polls check, and gives up at once if the process ends.
func (p *Process) waitFor(ctx context.Context, check func() error) error {
	err := kube.Poll(ctx, func() error {
		if p.Exited() != nil {
			return nil
		}
		return check()
	})
	if state := p.Exited(); state != nil {
		err = fmt.Errorf("ended: %s", state)
	}
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.TrimSuffix(filepath.Base(p.log), ".log"), err, Tail(p.Logs(), 20))
	}
	return nil
}

// Tail returns the last lines of text.
func Tail(text string, lines int) string {
	all := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}
