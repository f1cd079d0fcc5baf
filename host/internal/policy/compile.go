package policy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"

	"github.com/tenon/tenon/host/internal/manifest"
	"github.com/tenon/tenon/policies"
)

// decisions gives the rules that the host asks of each package under tenon.
// A failed evaluation is reported through the first.
var decisions = map[string][]string{
	"schedule": {"deny", "score"},
	"cleanup":  {"hold", "retain"},
	"apply":    {"deny"},
	"access":   {"deny"},
}

// Set is the policy in force. It is safe for concurrent use.
type Set struct {
	*compiled
	// doubts each say why a policy that should be in force is not. They hold every delete.
	doubts []string
	// former are the sets that a delete must still pass, the latest first.
	former []former
}

type compiled struct {
	files    Files
	compiler *ast.Compiler
	store    storage.Store
	needs    sync.Map // plugin name to *pluginNeeds
}

// Compile compiles the built-in defaults and files, leaving out tests. A file
// with a default's name replaces it.
func Compile(files Files) (*Set, error) {
	files = maps.Clone(files)
	maps.DeleteFunc(files, func(name string, _ []byte) bool { return isTest(name) })
	modules, store, err := load(files)
	if err != nil {
		return nil, err
	}
	compiler := newCompiler(store)
	if compiler.Compile(modules); compiler.Failed() {
		return nil, describe(compiler.Errors)
	}
	return &Set{compiled: &compiled{files: files, compiler: compiler, store: store}}, nil
}

// load parses files on top of the defaults.
func load(files Files) (map[string]*ast.Module, storage.Store, error) {
	all := Files(policies.Defaults())
	maps.Copy(all, files)
	modules := map[string]*ast.Module{}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if isRego(name) {
			module, err := parseModule(name, all[name])
			modules[name], errs = module, append(errs, err)
		}
	}
	data, err := loadData(all)
	if err := errors.Join(append(errs, err)...); err != nil {
		return nil, nil, err
	}
	return modules, inmem.NewFromObjectWithOpts(data, inmem.OptReturnASTValuesOnRead(true)), nil
}

func parseModule(name string, data []byte) (*ast.Module, error) {
	text, err := manifest.Text(name, data)
	if err != nil {
		return nil, err
	}
	module, err := ast.ParseModuleWithOpts(name, string(text), ast.ParserOptions{RegoVersion: ast.RegoV1, Capabilities: capabilities()})
	if err != nil {
		return nil, describe(err)
	}
	return module, nil
}

func newCompiler(store storage.Store) *ast.Compiler {
	return ast.NewCompiler().
		WithCapabilities(capabilities()).
		WithSchemas(inputSchemas()).
		WithUseTypeCheckAnnotations(true).
		WithPathConflictsCheck(func(path []string) (bool, error) {
			ctx := context.Background()
			txn, err := store.NewTransaction(ctx)
			if err != nil {
				return false, err
			}
			defer store.Abort(ctx, txn)
			return storage.NonEmpty(ctx, store, txn)(path)
		}).
		WithStageAfterID(ast.StageSetRuleTree, ast.CompilerStageDefinition{Name: "CheckDecisions", MetricName: "check_decisions", Stage: checkDecisions}).
		WithStageAfterID(ast.StageParseMetadataBlocks, ast.CompilerStageDefinition{Name: "TypeInputs", MetricName: "type_inputs", Stage: typeInputs})
}

// describe words OPA's errors as "file:line: message".
func describe(err error) error {
	var list ast.Errors
	var one *ast.Error
	if errors.As(err, &one) {
		list = ast.Errors{one}
	} else if !errors.As(err, &list) {
		return err
	}
	errs := make([]error, len(list))
	for i, e := range list {
		message := e.Message
		if e.Location != nil {
			message = fmt.Sprintf("%s:%d: %s", e.Location.File, max(e.Location.Row, 1), message)
		}
		if e.Details != nil {
			message += "\n\t" + strings.Join(e.Details.Lines(), "\n\t")
		}
		errs[i] = errors.New(message)
	}
	return errors.Join(errs...)
}
