// Package local runs etcd, kube-apiservers, the tenon binary and a recording
// proxy on 127.0.0.1. It needs no *testing.T; package harness adds that.
package local

import (
	"os"
	"path/filepath"
	"sync"
)

// Root is the repository's top folder: the nearest one above the working
// directory that holds conformance/controlplane.
var Root = sync.OnceValue(func() string {
	start, _ := os.Getwd()
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "conformance", "controlplane", "go.mod")); err == nil {
			return dir
		}
	}
	return start
})

// Bin is a path under the repository's bin folder.
func Bin(elements ...string) string {
	path := filepath.Join(append([]string{Root(), "bin"}, elements...)...)
	_, _ = os.Stat(path) // "go test" then knows that a cached result depends on the file
	return path
}
