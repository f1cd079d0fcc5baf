package loader

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
)

// settle is how long files must be still before they are read, so that a save in several steps is one edit.
const settle = 100 * time.Millisecond

// watcher signals edits. It watches folders, not files: editors and the kubelet
// replace a file, or a link above it, and a watch on the file would go with it.
type watcher struct {
	notify  *fsnotify.Watcher
	changed chan struct{}

	mu sync.Mutex
	// whole holds the folders in which every edit counts, and named the paths that count in others.
	whole, named map[string]bool
}

func newWatcher(ctx context.Context) (*watcher, error) {
	notify, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	w := &watcher{notify: notify, changed: make(chan struct{}, 1)}
	go func() {
		defer notify.Close()
		for still := (<-chan time.Time)(nil); ; {
			select {
			case event := <-notify.Events:
				if w.counts(event.Name) {
					still = time.After(settle)
				}
			case <-notify.Errors: // events were lost
				still = time.After(settle)
			case <-still:
				poke(w.changed)
			case <-ctx.Done():
				return
			}
		}
	}()
	return w, nil
}

func (w *watcher) counts(path string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	path = filepath.Clean(path)
	// A mounted ConfigMap changes by a swap of its link "..data".
	return w.named[path] || w.whole[filepath.Dir(path)] || filepath.Base(path) == "..data"
}

// watch watches these folders, with all that is in them, and these files.
func (w *watcher) watch(folders, files []string) (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.whole, w.named = map[string]bool{}, map[string]bool{}
	for _, path := range append(files, folders...) {
		if path != "" {
			w.addPath(path)
		}
	}
	for _, folder := range folders {
		w.addFolder(folder)
	}
	wanted := map[string]bool{}
	for path := range w.named {
		wanted[filepath.Dir(path)] = true
	}
	for folder := range w.whole {
		wanted[folder] = true
	}
	for _, folder := range w.notify.WatchList() {
		if !wanted[folder] {
			_ = w.notify.Remove(folder) // it may be gone already
		}
	}
	for folder := range wanted {
		// A folder above that may not be read cannot be watched, and need not be.
		if failed := w.notify.Add(folder); !errors.Is(failed, fs.ErrNotExist) && !errors.Is(failed, fs.ErrPermission) {
			err = errors.Join(err, failed)
		}
	}
	return err
}

// addPath makes a path count, with each link on the way to it and where it leads.
func (w *watcher) addPath(path string) {
	path, _ = filepath.Abs(path)
	if real, err := filepath.EvalSymlinks(path); err == nil {
		w.named[real] = true
	}
	for step := path; step != filepath.Dir(step); step = filepath.Dir(step) {
		info, err := os.Lstat(step)
		if above, failed := filepath.EvalSymlinks(filepath.Dir(step)); failed == nil && (step == path || err != nil || info.Mode()&fs.ModeSymlink != 0) {
			w.named[filepath.Join(above, filepath.Base(step))] = true
		}
	}
}

func (w *watcher) addFolder(folder string) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return
	}
	folder, _ = filepath.Abs(folder)
	if folder, err = filepath.EvalSymlinks(folder); err != nil || w.whole[folder] {
		return
	}
	w.whole[folder] = true
	for _, entry := range entries {
		if path := filepath.Join(folder, entry.Name()); !strings.HasPrefix(entry.Name(), ".") && !entry.Type().IsRegular() {
			w.addPath(path)
			w.addFolder(path)
		}
	}
}
