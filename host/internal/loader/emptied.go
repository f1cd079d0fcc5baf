package loader

import (
	"bytes"
	"time"

	"github.com/tenon/tenon/host/internal/manifest"
)

// emptied remembers since when files have been empty. A file that is written in
// place, or by a command that has yet to print, is empty for a moment.
type emptied struct {
	since map[string]time.Time
	grace time.Duration
	// reread has the files read again.
	reread func()
}

// recent is told of each reading of a file, and reports whether one that has lost its content has only just done so.
func (e *emptied) recent(path string, lost bool) bool {
	if !lost {
		delete(e.since, path)
		return false
	}
	if _, known := e.since[path]; !known {
		e.since[path] = time.Now()
		time.AfterFunc(e.grace, e.reread)
	}
	if time.Since(e.since[path]) < e.grace {
		return true
	}
	delete(e.since, path)
	return false
}

// blank reports whether a policy file holds no more than comments.
func blank(name string, data []byte) bool {
	text, _ := manifest.Text(name, data) // compiling it reports that
	for line := range bytes.Lines(text) {
		if line = bytes.TrimSpace(line); len(line) > 0 && line[0] != '#' && string(line) != "---" {
			return false
		}
	}
	return true
}
