package oci

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
)

// maxCacheSize bounds the cache. What was pulled longest ago goes first.
const maxCacheSize = 1 << 30

// cache holds blobs by digest. It never fails a pull: what cannot be read or is
// damaged is fetched again, and what cannot be written is not kept.
type cache struct {
	dir   string
	limit int64
}

func newCache(dir string) cache {
	if dir == "" {
		return cache{}
	}
	return cache{filepath.Join(dir, "oci"), maxCacheSize}
}

func (c cache) path(d digest.Digest) string {
	return filepath.Join(c.dir, d.Algorithm().String()+"-"+d.Encoded())
}

func (c cache) get(d digest.Digest) []byte {
	if c.dir == "" || d.Validate() != nil {
		return nil
	}
	data, err := os.ReadFile(c.path(d))
	if err != nil || d.Algorithm().FromBytes(data) != d {
		_ = os.Remove(c.path(d))
		return nil
	}
	return data
}

func (c cache) put(d digest.Digest, data []byte) {
	if now := time.Now(); c.dir == "" || os.Chtimes(c.path(d), now, now) == nil || os.MkdirAll(c.dir, 0o700) != nil {
		return
	}
	f, err := os.CreateTemp(c.dir, "partial-")
	if err != nil {
		return
	}
	_, err = f.Write(data)
	if errors.Join(err, f.Close()) != nil || os.Rename(f.Name(), c.path(d)) != nil {
		_ = os.Remove(f.Name())
	}
	c.trim()
}

func (c cache) trim() {
	entries, _ := os.ReadDir(c.dir)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var size int64
	for _, file := range files {
		if size += file.Size(); size > c.limit {
			_ = os.Remove(filepath.Join(c.dir, file.Name()))
		}
	}
}
