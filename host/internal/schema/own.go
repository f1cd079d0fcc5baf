package schema

import (
	"encoding/json"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/cuecontext"

	"github.com/tenon/tenon/schemas"
)

// HostCRDs generates the CRDs of kinds in schemas/host.
func HostCRDs(kinds ...string) ([]json.RawMessage, error) {
	src := Sources{}
	if err := src.add(schemas.FS, "host", importPrefix); err != nil {
		return nil, err
	}
	pkg, _, err := src.evaluate(cuecontext.New(), importPrefix+"host")
	crds := make([]json.RawMessage, len(kinds))
	for i := 0; i < len(kinds) && err == nil; i++ {
		crds[i], err = new(Schema).crd(pkg.LookupPath(cue.MakePath(cue.Def(kinds[i]))))
	}
	return crds, err
}
