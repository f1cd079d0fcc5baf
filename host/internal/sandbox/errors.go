package sandbox

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// The ways in which a call fails, to be matched with errors.Is.
var (
	ErrFuel    = errors.New("out of fuel")
	ErrMemory  = errors.New("out of memory")
	ErrTimeout = errors.New("timed out")
	// ErrTrap is any other fault of the guest, such as a panic or no result.
	ErrTrap   = errors.New("trapped")
	ErrClosed = errors.New("the plugin is unloaded")
)

// failure is a guest's fault. Its message goes into conditions, so it must be
// the same on every run.
type failure struct {
	kind    error
	message string
}

func (f *failure) Error() string { return f.message }
func (f *failure) Unwrap() error { return f.kind }

func failf(kind error, format string, args ...any) error {
	return &failure{kind, fmt.Sprintf(format, args...)}
}

var (
	lastWords = regexp.MustCompile(`(panic|fatal error): .*`)
	address   = regexp.MustCompile(`\b0x[0-9a-f]{5,}\b`)
)

// crash explains a trap or exit by what led to it, or else returns plain.
func (in *instance) crash(plain error) error {
	log := in.call.log.String()
	line, after := "", ""
	for _, at := range lastWords.FindAllStringIndex(log, -1) {
		// A panic during a panic is indented under the first.
		if at[0] == 0 || log[at[0]-1] != '\t' && log[at[0]-1] != ' ' {
			line, after = log[at[0]:at[1]], log[at[1]:]
		}
	}
	fatal := strings.HasPrefix(line, "fatal error: ")
	switch {
	case in.memory.refused || fatal && strings.Contains(line, "out of memory"):
		// Go's stacks are in its heap, so that is how endless recursion ends.
		if strings.Contains(after, "\nruntime.newstack(") && strings.Contains(after, " frames elided...") {
			return failf(ErrTrap, "stack overflow (the memory limit is %d MiB)", in.limits.MemoryMiB)
		}
		return outOfMemory(in.limits)
	case line != "":
		return failf(ErrTrap, "%.500s", strings.Map(printable, address.ReplaceAllString(line, "0x?")))
	}
	return plain
}

func outOfMemory(limits Limits) error {
	return failf(ErrMemory, "out of memory (the limit is %d MiB)", limits.MemoryMiB)
}

func printable(r rune) rune {
	if unicode.IsControl(r) {
		return ' '
	}
	return r
}

const maxLog = 32 << 10

// tail keeps the last maxLog bytes written, since a crash is reported last.
type tail struct {
	buf     []byte
	written int64
}

func (t *tail) write(b []byte) {
	t.written += int64(len(b))
	if len(t.buf) > 2*maxLog {
		t.buf = append(t.buf[:0], t.buf[len(t.buf)-maxLog:]...)
	}
	t.buf = append(t.buf, b[max(0, len(b)-maxLog):]...)
}

func (t *tail) String() string {
	if t.written <= maxLog {
		return string(t.buf)
	}
	return fmt.Sprintf("[%d bytes dropped]\n%s", t.written-maxLog, t.buf[len(t.buf)-maxLog:])
}
