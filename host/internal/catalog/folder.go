package catalog

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tenon/tenon/host/internal/manifest"
)

// Files lists the plugin files in a folder. The path of a file stands for itself.
func Files(path string) ([]string, error) {
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return []string{path}, nil
	}
	return manifest.Find(path, ".wasm")
}

// OpenDir opens the plugins in a folder. With an error, it still returns those that are sound.
// Each has its Digest only after Configure or Load.
func OpenDir(dir, cacheDir string) (revisions []*Revision, err error) {
	files, err := Files(dir)
	from := map[string]string{}
	for _, file := range files {
		switch r, fault := peekFile(file, cacheDir); {
		case fault != nil:
			err = errors.Join(err, fault)
		case from[r.Name] != "":
			err = errors.Join(err, Duplicate(r.Name, from[r.Name], file))
		default:
			from[r.Name], revisions = file, append(revisions, r)
		}
	}
	return revisions, err
}

// Duplicate is the error for a second file with a plugin's name.
func Duplicate(name, first, second string) error {
	return fmt.Errorf("%s: plugin %q is also in %s: remove one of them", second, name, first)
}

// InstalledDir returns the folder of the plugins that came with this binary, or "".
func InstalledDir() string {
	binary, _ := os.Executable()
	binary, err := filepath.EvalSymlinks(binary)
	if err != nil {
		return ""
	}
	for _, dir := range []string{"plugins", "../lib/tenon/plugins"} {
		dir = filepath.Join(filepath.Dir(binary), dir)
		if files, _ := fs.Glob(os.DirFS(dir), "*.wasm"); len(files) > 0 {
			return dir
		}
	}
	return ""
}

// CacheDir is where compiled and pulled plugins are kept, or "" if there is no such place.
func CacheDir() string {
	if dir := os.Getenv("TENON_CACHE_DIR"); dir != "" {
		return dir
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "tenon")
}
