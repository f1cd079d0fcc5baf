package loader

import (
	"cmp"
	"os"
	"slices"
	"sync/atomic"

	"github.com/tenon/tenon/host/internal/catalog"
	"github.com/tenon/tenon/host/internal/plugin"
)

// folder is what is known of the plugin files.
type folder struct {
	byPath map[string]*scanned
	// plugins holds the last good file of each plugin, by its name.
	plugins map[string]*pluginFile
}

type scanned struct {
	info os.FileInfo
	good *pluginFile
	err  error
}

// pluginFile is one content of one file.
type pluginFile struct {
	path, digest string
	manifest     *plugin.Manifest
	// opened spares the first who needs the revision a second read.
	opened atomic.Pointer[catalog.Revision]
}

func (f *folder) scan(l *loader) {
	if l.PluginDir == "" {
		return
	}
	paths, err := catalog.Files(l.PluginDir)
	if l.report("plugins", err); err != nil {
		return
	}
	// Of two files with one plugin's name, the one that is serving stays.
	rank := func(path string) int {
		if s := f.byPath[path]; s != nil && s.good != nil && f.plugins[s.good.manifest.Name] == s.good {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(paths, func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })

	byPath, plugins := map[string]*scanned{}, map[string]*pluginFile{}
	for _, path := range paths {
		s := rescan(l, path, cmp.Or(f.byPath[path], &scanned{}))
		byPath[path], err = s, s.err
		if s.good != nil {
			if first := plugins[s.good.manifest.Name]; first != nil {
				err = catalog.Duplicate(s.good.manifest.Name, first.path, path)
			} else {
				plugins[s.good.manifest.Name] = s.good
			}
		}
		l.report(path, err)
	}
	for path := range f.byPath {
		if byPath[path] == nil {
			l.report(path, nil)
		}
	}
	f.byPath, f.plugins = byPath, plugins
}

func rescan(l *loader, path string, before *scanned) *scanned {
	info, err := os.Stat(path)
	if err != nil {
		return &scanned{good: before.good, err: err}
	}
	if old := before.info; old != nil && os.SameFile(old, info) && old.Size() == info.Size() && old.ModTime().Equal(info.ModTime()) && old.Mode() == info.Mode() {
		return before
	}
	revision, err := catalog.OpenFile(path, l.CacheDir)
	if err != nil || before.good != nil && before.good.digest == revision.Digest {
		return &scanned{info, before.good, err}
	}
	file := &pluginFile{path: path, digest: revision.Digest, manifest: new(revision.Manifest)}
	if l.wants(revision.Name) {
		file.opened.Store(revision)
	}
	return &scanned{info: info, good: file}
}
