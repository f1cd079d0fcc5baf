package manifest

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Find lists the files under dir that have one of the extensions, by name.
// It follows links and skips names that start with a dot, so a mounted
// ConfigMap yields each of its files once.
func Find(dir string, extensions ...string) ([]string, error) {
	info, err := os.Stat(dir)
	if err != nil {
		return nil, err
	}
	return find(dir, extensions, []os.FileInfo{info})
}

func find(dir string, extensions []string, ancestors []os.FileInfo) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		wanted := slices.Contains(extensions, strings.ToLower(filepath.Ext(path)))
		info, err := os.Stat(path)
		switch {
		case err != nil:
			if wanted {
				return nil, err
			}
		case info.IsDir():
			if slices.ContainsFunc(ancestors, func(a os.FileInfo) bool { return os.SameFile(a, info) }) {
				continue
			}
			below, err := find(path, extensions, append(ancestors, info))
			if err != nil {
				return nil, err
			}
			files = append(files, below...)
		case wanted && info.Mode().IsRegular():
			files = append(files, path)
		}
	}
	return files, nil
}

// ReadFile reads a file of at most limit bytes.
func ReadFile(path string, limit int) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return readAll(path, f, limit)
}

func readAll(name string, r io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(data) > limit {
		return nil, tooLarge(name, limit)
	}
	return data, nil
}

func tooLarge(name string, limit int) error {
	return fmt.Errorf("%s: larger than the limit of %d MiB", name, limit>>20)
}

// Text returns a file's bytes as UTF-8 with no byte order mark.
func Text(name string, data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return text, nil
}
