package policy

import (
	"context"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/rego"
	"github.com/open-policy-agent/opa/v1/tester"
)

// Test runs the test_ rules in files, against the defaults and files together,
// and returns the results in the order of their source. Unless a test replaces
// them, tenon.get and tenon.list see an empty cluster.
func Test(ctx context.Context, files Files) ([]*tester.Result, error) {
	// What the host would refuse must not pass because a test uses it.
	if _, err := Compile(files); err != nil {
		return nil, err
	}
	modules, store, err := load(files)
	if err != nil {
		return nil, err
	}
	running, err := tester.NewRunner().
		SetCompiler(newCompiler(store).WithEnablePrintStatements(true)).
		SetStore(store).SetModules(modules).
		AddCustomBuiltins([]*tester.Builtin{constant(getBuiltin, nil), constant(listBuiltin, ast.ArrayTerm())}).
		RaiseBuiltinErrors(true).CapturePrintOutput(true).
		RunTests(ctx, nil)
	if err != nil {
		return nil, describe(err)
	}
	var results []*tester.Result
	for r := range running {
		results = append(results, r)
	}
	slices.SortFunc(results, func(a, b *tester.Result) int { return a.Location.Compare(b.Location) })
	return results, ctx.Err()
}

func constant(builtin *ast.Builtin, value *ast.Term) *tester.Builtin {
	return &tester.Builtin{Decl: builtin, Func: rego.FunctionDyn(
		&rego.Function{Name: builtin.Name, Decl: builtin.Decl},
		func(rego.BuiltinContext, []*ast.Term) (*ast.Term, error) { return value, nil },
	)}
}
