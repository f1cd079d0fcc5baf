// Package schemas embeds the CUE packages that a plugin may import as
// "tenon.dev/schemas/NAME".
package schemas

import "embed"

// FS holds one folder for each package.
//
//go:embed */*.cue
var FS embed.FS
