//go:build !linux

package sandbox

func newImage(content []byte) image { return newCopiedImage(content) }
