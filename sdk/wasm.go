//go:build wasip1

package sdk

import (
	"runtime"
	"unsafe"
)

//go:wasmimport tenon take
func hostTake(into unsafe.Pointer)

//go:wasmimport tenon ask
func hostAsk(query unsafe.Pointer, size uint32) uint32

//go:wasmimport tenon finish
func hostFinish(result unsafe.Pointer, size uint32)

var _ = tenonRun // linters do not count an export as a use

//go:wasmexport tenon_run
func tenonRun(size uint32) {
	result := run(take(size), func(query []byte) []byte {
		size := hostAsk(unsafe.Pointer(unsafe.SliceData(query)), uint32(len(query)))
		runtime.KeepAlive(query)
		return take(size)
	})
	hostFinish(unsafe.Pointer(unsafe.SliceData(result)), uint32(len(result)))
	runtime.KeepAlive(result)
}

func take(size uint32) []byte {
	message := make([]byte, size)
	hostTake(unsafe.Pointer(unsafe.SliceData(message)))
	return message
}
