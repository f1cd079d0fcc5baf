package schema

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/build"
	cueerrors "cuelang.org/go/cue/errors"
	"cuelang.org/go/cue/parser"
	"cuelang.org/go/cue/token"

	"github.com/tenon/tenon/schemas"
)

const (
	mainFile     = "plugin.cue"
	importPrefix = "tenon.dev/schemas/"
	// MaxSourceBytes bounds a plugin's CUE, imports included.
	MaxSourceBytes = 1 << 20
)

// Sources maps file names to CUE. A plugin's own files have bare names, and an
// imported file is under its import path.
type Sources map[string]string

// Check says whether the sources are fit to compile, without evaluating them.
func (src Sources) Check() error {
	if _, ok := src[mainFile]; !ok {
		return errors.New("no " + mainFile)
	}
	size := 0
	for name, text := range src {
		size += len(name) + len(text)
	}
	if size > MaxSourceBytes {
		return fmt.Errorf("the CUE is larger than %d MiB", MaxSourceBytes>>20)
	}
	return nil
}

// Load reads the CUE files of a plugin's folder and the packages they import.
func Load(dir string) (Sources, error) {
	src := Sources{}
	if _, err := os.Stat(filepath.Join(dir, mainFile)); err != nil {
		return nil, fmt.Errorf("not a plugin's folder: %w", err)
	}
	if err := src.add(os.DirFS(dir), ".", ""); err != nil {
		return nil, err
	}
	return src, nil
}

// add reads a folder's files into src, and then what they import.
func (src Sources) add(fsys fs.FS, dir, prefix string) error {
	names, err := fs.Glob(fsys, path.Join(dir, "[^._]*.cue"))
	if err != nil {
		return err
	}
	for _, name := range names {
		if _, ok := src[prefix+name]; ok {
			continue
		}
		data, err := fs.ReadFile(fsys, name)
		if err != nil {
			return err
		}
		if len(data) > MaxSourceBytes {
			return fmt.Errorf("%s is larger than %d MiB", name, MaxSourceBytes>>20)
		}
		src[prefix+name] = strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r\n", "\n")
		file, err := parser.ParseFile(prefix+name, src[prefix+name], parser.ImportsOnly)
		if err != nil {
			return sourceError(err)
		}
		for spec := range file.ImportSpecs() {
			imported := ast.ParseImportPath(strings.Trim(spec.Path.Value, `"`)).Path
			if pkg, ok := strings.CutPrefix(imported, importPrefix); ok && fs.ValidPath(pkg) {
				if err := src.add(schemas.FS, pkg, importPrefix); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// evaluate builds the package in dir, and also returns every file that it used.
func (src Sources) evaluate(ctx *cue.Context, dir string) (cue.Value, []*ast.File, error) {
	l := &loader{src: src, ctx: build.NewContext()}
	inst := l.instance(dir)
	if l.err != nil {
		return cue.Value{}, nil, sourceError(l.err)
	}
	v := ctx.BuildInstance(inst)
	return v, l.files, sourceError(v.Validate())
}

type loader struct {
	src     Sources
	ctx     *build.Context
	files   []*ast.File
	loading []string
	err     error // the first one
}

func (l *loader) fail(err error) {
	if l.err == nil {
		l.err = err
	}
}

func (l *loader) instance(dir string) *build.Instance {
	l.loading = append(l.loading, dir)
	defer func() { l.loading = l.loading[:len(l.loading)-1] }()

	inst := l.ctx.NewInstance(dir, l.load)
	for _, name := range slices.Sorted(maps.Keys(l.src)) {
		if path.Dir(name) != dir {
			continue
		}
		file, err := parser.ParseFile(name, l.src[name], parser.ParseComments)
		if err != nil {
			l.fail(err)
			continue
		}
		l.files = append(l.files, file)
		if err := inst.AddSyntax(file); err != nil {
			l.fail(err)
		}
	}
	l.fail(inst.Complete())
	return inst
}

// load resolves an import. It returns nil for the standard library.
func (l *loader) load(pos token.Pos, importPath string) *build.Instance {
	dir := ast.ParseImportPath(importPath).Path
	if first, _, _ := strings.Cut(dir, "/"); !strings.Contains(first, ".") {
		return nil
	}
	if dir == "." || slices.Contains(l.loading, dir) {
		l.fail(cueerrors.Newf(pos, "import cycle through %q", dir))
		return nil
	}
	inst := l.instance(dir)
	if len(inst.Files) == 0 {
		entries, _ := schemas.FS.ReadDir(".") // an embedded root always reads
		var known []string
		for _, e := range entries {
			known = append(known, importPrefix+e.Name())
		}
		l.fail(cueerrors.Newf(pos, "cannot import %q: there is only CUE's standard library and %s", dir, strings.Join(known, ", ")))
		return nil
	}
	return inst
}

// interdependent finds the struct literals in which one field's value depends
// on another's, outside rules, and returns the labels of each. A struct with
// all the labels of one of them may be built from it, so only CUE can tell what
// it allows.
func interdependent(files []*ast.File) [][]string {
	var found [][]string
	seen := map[ast.Node]bool{}
	visit := func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.Field:
			if name, _, _ := ast.LabelName(n.Label); name == rulesField {
				return false
			}
		case *ast.Ident:
			if _, let := n.Node.(*ast.LetClause); let || seen[n.Scope] || strings.HasPrefix(strings.TrimPrefix(n.Name, "_"), "#") {
				break
			}
			switch scope := n.Scope.(type) {
			case *ast.StructLit:
				seen[scope] = true
				found = append(found, labelsOf(scope))
			case *ast.Field: // an alias of a label or a value
				seen[scope] = true
				found = append(found, labelsOf(scope.Value))
			}
		}
		return true
	}
	for _, file := range files {
		ast.Walk(file, visit, nil)
	}
	return found
}

func labelsOf(e ast.Expr) (labels []string) {
	if alias, ok := e.(*ast.Alias); ok {
		e = alias.Expr
	}
	lit, ok := e.(*ast.StructLit)
	if !ok {
		return nil
	}
	for _, decl := range lit.Elts {
		if f, ok := decl.(*ast.Field); ok {
			name, ident, err := ast.LabelName(f.Label)
			if err == nil && (!ident || strings.IndexAny(name, "#_") != 0) {
				labels = append(labels, name)
			}
		}
	}
	return labels
}
