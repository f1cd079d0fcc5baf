package loader

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tenon/tenon/host/internal/controller"
	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/policy"
	"github.com/tenon/tenon/host/internal/target"
	"github.com/tenon/tenon/sdk/abi"
)

// theFolder stands among the names of Policy objects.
const theFolder = ""

// policies merges the folder and the Policy objects. Each has a last good
// version of its own, so one that is broken holds no other back.
type policies struct {
	// onDisk is the folder as it was read, and folder what is taken of that.
	onDisk, folder policy.Files
	folderErr      error
	reread         func()

	wanted, good map[string]policy.Files
	faults       map[string]error
	// accepted is the spec behind each good object.
	accepted map[string]string
	// set is compiled from inForce, and doubts say which policies it lacks.
	set     *policy.Set
	inForce policy.Files
	doubts  []string
	// known is what the sources held when the host was last brought up to date with them.
	known atomic.Pointer[sources]
}

// sources is the folder, and each Policy's UID and generation.
type sources struct {
	folder  policy.Files
	objects []string
	// unread says that the objects can no longer be read, so that the host follows no change.
	unread bool
}

func revisionsOf(objects []*object.Object) (revisions []string) {
	for _, o := range objects {
		revisions = append(revisions, fmt.Sprint(o.UID, " ", o.Generation))
	}
	return revisions
}

// confirmPolicies fails while a change of policy is on its way to the host, so that a new hold counts at once.
func (l *loader) confirmPolicies(ctx context.Context, since time.Time) error {
	known := l.policies.known.Load()
	if known == nil {
		return engine.ErrOutdated
	} else if known.unread {
		return errors.New("the host cannot read the Plugin and Policy objects; its log says why")
	}
	if files, _ := readFolder(l.PolicyDir); !sameFiles(files, known.folder) { // a folder that cannot be read has no files
		l.policies.reread()
		return engine.ErrOutdated
	}
	if !l.Objects {
		return nil
	}
	session := l.host.World.Begin(nil, target.Options{Since: since})
	defer session.End()
	live, err := session.ConfirmList(ctx, abi.Ref{Target: hosting, APIVersion: APIVersion, Kind: "Policy"}, nil)
	switch {
	case err != nil && !errors.Is(err, engine.ErrNotServed):
		return err
	case !slices.Equal(revisionsOf(live), known.objects):
		return engine.ErrOutdated
	}
	return nil
}

func readFolder(dir string) (policy.Files, error) {
	if dir == "" {
		return policy.Files{}, nil
	}
	return policy.ReadDir(dir)
}

func (l *loader) readPolicies() {
	p := &l.policies
	if p.onDisk, p.folderErr = readFolder(l.PolicyDir); p.folderErr != nil {
		return
	}
	next := maps.Clone(p.onDisk)
	for name, before := range p.folder {
		data, exists := next[name]
		if l.emptied.recent(filepath.Join(l.PolicyDir, name), exists && blank(name, data) && !blank(name, before)) {
			next[name] = before
		}
	}
	p.folder = next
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
	changed := false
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
			p.set, p.inForce, changed = set, all, true
		}
	}
	doubts := l.objects.doubts()
	if p.faults[theFolder] != nil && p.lacksRules() {
		doubts = append(doubts, "the policy folder does not compile, so what its new rules would hold is not known: correct the file that the host's log names")
	}
	for _, o := range l.objects.policies {
		if p.faults[o.Name] == nil {
			accepted[o.UID] = o.Get("spec").Raw
		} else if accepted[o.UID] == "" {
			doubts = append(doubts, neverCompiled(o.Name))
		}
	}
	if p.accepted = accepted; p.set != nil && (changed || !slices.Equal(doubts, p.doubts)) {
		p.doubts = doubts
		l.host.SetPolicies(controller.Policies{Set: p.set.Doubting(doubts), Confirm: l.confirmPolicies})
		l.host.Log.Info("loaded the policies", "files", len(p.inForce))
		for _, doubt := range doubts {
			l.host.Log.Warn("every delete is held", "because", doubt)
		}
	}
	p.known.Store(&sources{folder: p.onDisk, objects: revisionsOf(l.objects.policies)})

	l.report(policySource(theFolder), cmp.Or(p.folderErr, p.faults[theFolder]))
	for _, o := range l.objects.policies {
		l.report(policySource(o.Name), p.faults[o.Name])
		l.objects.reportPolicy(ctx, o, accepted[o.UID], p.faults[o.Name])
	}
}

// lacksRules reports whether a folder that does not compile has more in it than one broken edit, whose last good version serves.
func (p *policies) lacksRules() bool {
	edits := 0
	for name, data := range p.folder {
		if before, known := p.good[theFolder][name]; !known {
			return true
		} else if !bytes.Equal(before, data) {
			edits++
		}
	}
	return edits > 1
}

func neverCompiled(name string) string {
	return fmt.Sprintf("Policy %s has never compiled, so what it would hold is not known: correct it, or delete it", name)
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
