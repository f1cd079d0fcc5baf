//go:build !wasip1

package sdk

import (
	"embed"
	_ "unsafe" // for go:linkname
)

// source is what "tenon plugin new" copies beside a plugin. Only a file here
// can embed it, and the linker's name for it keeps it out of the API.
//
//go:embed *.go abi/*.go
//go:linkname source
var source embed.FS

// Only the linker and the WebAssembly build refer to these.
var _, _ = source, run
