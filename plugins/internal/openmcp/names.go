package openmcp

import (
	"crypto/sha3"
	"fmt"
	"strings"
)

// UUID is openMCP's long hash: a version 8 UUID for the parts joined by "/".
func UUID(parts ...string) string {
	sum := sha3.SumSHAKE128([]byte(strings.Join(parts, "/")), 16)
	sum[6], sum[8] = sum[6]&0x0f|0x80, sum[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:])
}

// Shorten fits a name into limit characters, with a hash in place of its end.
func Shorten(name string, limit int) string {
	if len(name) <= limit {
		return name
	}
	suffix := "--" + Hash(name)
	return strings.TrimRight(name[:limit-len(suffix)], "-.") + suffix
}

// KubeconfigName names the Secret that holds the kubeconfig for name.
func KubeconfigName(name string) string { return Shorten(name, 52) + ".kubeconfig" }
