package sandbox

import (
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tenon/tenon/host/internal/sandbox/meter"
)

const (
	entryPrefix = "module-"
	sumSuffix   = ".crc"
	maxCacheAge = 30 * 24 * time.Hour
)

// cacheEntry is the directory where the runtime keeps one module's machine
// code. The runtime trusts most of what it reads there, so each file has a
// checksum beside it. Trouble with the cache only ever costs a compilation.
type cacheEntry struct {
	dir     string // empty if there is no cache
	warm    bool
	checked map[string]bool
}

func openCacheEntry(root string, m *meter.Module) cacheEntry {
	if root == "" {
		return cacheEntry{}
	}
	key := sha256.New()
	for piece := range m.Stripped() {
		key.Write(piece)
	}
	e := cacheEntry{dir: filepath.Join(root, fmt.Sprintf("%s%x", entryPrefix, key.Sum(nil))), checked: map[string]bool{}}
	now := time.Now()
	_ = os.Chtimes(e.dir, now, now)
	for _, file := range e.files() {
		if want, err := os.ReadFile(file + sumSuffix); err == nil && string(want) == checksum(file) {
			e.warm, e.checked[file] = true, true
		} else if os.RemoveAll(file) != nil {
			return cacheEntry{}
		}
	}
	if !e.warm {
		evict(root)
	}
	return e
}

// files lists the runtime's finished files, whose names have no extension.
func (e cacheEntry) files() []string {
	var files []string
	_ = filepath.WalkDir(e.dir, func(path string, d os.DirEntry, err error) error {
		if err == nil && !d.IsDir() && filepath.Ext(path) == "" {
			files = append(files, path)
		}
		return nil
	})
	return files
}

// seal records the checksums of new files.
func (e cacheEntry) seal() {
	for _, file := range e.files() {
		if !e.checked[file] {
			_ = os.WriteFile(file+sumSuffix, []byte(checksum(file)), 0o600)
		}
	}
}

func checksum(path string) string {
	sum := crc32.NewIEEE()
	if file, err := os.Open(path); err == nil {
		_, _ = io.Copy(sum, file) // a short read gives a sum that does not match
		_ = file.Close()
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// evict removes the entries that nothing has loaded for maxCacheAge.
func evict(root string) {
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		key, ours := strings.CutPrefix(entry.Name(), entryPrefix)
		if info, err := entry.Info(); err == nil && ours && len(key) == 2*sha256.Size && time.Since(info.ModTime()) > maxCacheAge {
			_ = os.RemoveAll(filepath.Join(root, entry.Name()))
		}
	}
}
