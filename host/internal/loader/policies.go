package loader

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/policy"
)

// theFolder stands among the names of Policy objects.
const theFolder = ""

// policies merges the folder and the Policy objects. Each has a last good
// version of its own, so one that is broken holds no other back.
type policies struct {
	folder    policy.Files
	folderErr error

	wanted, good map[string]policy.Files
	faults       map[string]error
	// accepted is the spec behind each good object.
	accepted map[string]string
	inForce  policy.Files
}

func (p *policies) readFolder(dir string) {
	if dir == "" {
		p.folder = policy.Files{}
	} else if files, err := policy.ReadDir(dir); err != nil {
		p.folderErr = err
	} else {
		p.folder, p.folderErr = files, nil
	}
}

// PolicyFiles returns the files that a Policy's spec stands for.
func PolicyFiles(name, spec string) policy.Files {
	o, files := object.Object{Body: []byte(spec)}, policy.Files{}
	if rego := o.Get("rego"); rego.Exists() {
		files["Policy/"+name+".rego"] = []byte(rego.Str)
	}
	if data := o.Get("data"); data.Exists() {
		files["Policy."+name+".json"] = []byte(data.Raw)
	}
	return files
}

func sameFiles(a, b policy.Files) bool {
	return (a == nil) == (b == nil) && maps.EqualFunc(a, b, bytes.Equal)
}

func merged(parts map[string]policy.Files) policy.Files {
	all := policy.Files{}
	for _, files := range parts {
		maps.Copy(all, files)
	}
	return all
}

func (l *loader) applyPolicies(ctx context.Context) {
	p := &l.policies
	wanted, good, accepted := map[string]policy.Files{theFolder: p.folder}, map[string]policy.Files{theFolder: p.good[theFolder]}, map[string]string{}
	for _, o := range l.objects.policies {
		spec, known := p.accepted[o.UID]
		if !known {
			spec = o.Get("status.accepted").Raw
		}
		accepted[o.UID] = spec
		wanted[o.Name], good[o.Name] = PolicyFiles(o.Name, o.Get("spec").Raw), PolicyFiles(o.Name, spec)
	}
	if !maps.EqualFunc(wanted, p.wanted, sameFiles) {
		var set *policy.Set
		for name := range p.faults {
			if wanted[name] == nil {
				l.report(policySource(name), nil)
			}
		}
		p.wanted = wanted
		set, p.good, p.faults = compile(wanted, good)
		if all := merged(p.good); set != nil && p.good[theFolder] != nil && !sameFiles(all, p.inForce) {
			p.inForce = all
			l.host.SetPolicies(set)
			l.host.Log.Info("loaded the policies", "files", len(all))
		}
	}
	if p.folderErr != nil {
		l.report(policySource(theFolder), p.folderErr)
	} else {
		l.report(policySource(theFolder), p.faults[theFolder])
	}
	for _, o := range l.objects.policies {
		fault := p.faults[o.Name]
		if l.report(policySource(o.Name), fault); fault == nil {
			accepted[o.UID] = o.Get("spec").Raw
		}
		l.objects.reportPolicy(ctx, o, accepted[o.UID], fault)
	}
	p.accepted = accepted
}

func policySource(name string) string {
	if name == theFolder {
		return "policies"
	}
	return "Policy/" + name
}

// compile takes as many of the wanted versions as compile together, and keeps
// the good ones for the rest. The set is nil if not even those compile.
func compile(wanted, good map[string]policy.Files) (set *policy.Set, taken map[string]policy.Files, faults map[string]error) {
	set, err := policy.Compile(merged(wanted))
	if err == nil {
		return set, wanted, nil
	}
	set, err = policy.Compile(merged(good))
	faults = map[string]error{}
	// One may need a function that another brings.
	for progress := true; progress; {
		progress = false
		for _, name := range slices.Sorted(maps.Keys(wanted)) {
			if sameFiles(wanted[name], good[name]) {
				continue
			}
			trial := maps.Clone(good)
			trial[name] = wanted[name]
			if next, fault := policy.Compile(merged(trial)); fault != nil {
				faults[name] = fault
			} else {
				delete(faults, name)
				set, good, err, progress = next, trial, nil, true
			}
		}
	}
	if err != nil && faults[theFolder] == nil {
		faults[theFolder] = err // what was removed is still needed
	}
	return set, good, faults
}
