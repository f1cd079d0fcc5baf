package policy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/topdown/builtins"
	"github.com/open-policy-agent/opa/v1/types"
)

var (
	objectType = types.NewObject(nil, types.NewDynamicProperty(types.S, types.A))
	getBuiltin = &ast.Builtin{
		Name: "tenon.get",
		Decl: types.NewFunction(types.Args(types.S, types.S, types.S, types.S), objectType),
	}
	listBuiltin = &ast.Builtin{
		Name: "tenon.list",
		Decl: types.NewFunction(types.Args(types.S, types.S, types.S), types.NewArray(nil, objectType)),
	}
)

// capabilities leaves rules nothing that reaches outside or differs between
// two evaluations of one pass.
var capabilities = sync.OnceValue(func() *ast.Capabilities {
	c := ast.CapabilitiesForThisVersion()
	c.AllowNet = []string{}
	c.Builtins = slices.DeleteFunc(slices.Clone(c.Builtins), func(b *ast.Builtin) bool {
		// A JSON schema's $ref can name a file or a URL.
		return b.Nondeterministic && b != ast.NowNanos || b == ast.JSONMatchSchema || b == ast.JSONSchemaVerify
	})
	c.Builtins = append(c.Builtins, getBuiltin, listBuiltin)
	return c
})

// read is a call of tenon.get or tenon.list.
type read struct {
	list bool
	args [4]string // apiVersion, kind, namespace, name
}

func (e *evaluation) builtins() map[string]*topdown.Builtin {
	return map[string]*topdown.Builtin{
		getBuiltin.Name:  {Decl: getBuiltin, Func: e.reading(getBuiltin)},
		listBuiltin.Name: {Decl: listBuiltin, Func: e.reading(listBuiltin)},
	}
}

func (e *evaluation) reading(builtin *ast.Builtin) topdown.BuiltinFunc {
	return func(call topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
		term, err := e.read(call.Context, builtin, operands)
		if err != nil {
			return topdown.Halt{Err: &topdown.Error{
				Code: topdown.BuiltinErr, Location: call.Location, Message: fmt.Sprintf("%s: %v", builtin.Name, err),
			}}
		}
		if term == nil {
			return nil
		}
		return yield(term)
	}
}

// read answers each distinct call once in a pass.
func (e *evaluation) read(ctx context.Context, builtin *ast.Builtin, operands []*ast.Term) (*ast.Term, error) {
	r := read{list: builtin == listBuiltin}
	for i := range builtin.Decl.Arity() {
		arg, err := builtins.StringOperand(operands[i].Value, i+1)
		if err != nil {
			return nil, err
		}
		r.args[i] = string(arg)
	}
	if term, known := e.reads[r]; known {
		return term, nil
	}
	// Waiting for the cluster is not evaluation.
	e.pause()
	defer e.resume()
	term, err := r.from(ctx, e.subject.Reader)
	if err != nil {
		return nil, err
	}
	if e.reads == nil {
		e.reads = map[read]*ast.Term{}
	}
	e.reads[r] = term
	return term, nil
}

func (r read) from(ctx context.Context, reader Reader) (*ast.Term, error) {
	if reader == nil {
		return nil, errors.New("there is no cluster to read")
	}
	apiVersion, kind, namespace, name := r.args[0], r.args[1], r.args[2], r.args[3]
	if !r.list {
		if name == "" {
			return nil, nil
		}
		object, err := reader.Get(ctx, apiVersion, kind, namespace, name)
		return convert(object, everything), err
	}
	objects, err := reader.List(ctx, apiVersion, kind, namespace)
	items := make([]*ast.Term, 0, len(objects))
	for _, object := range objects {
		if item := convert(object, everything); item != nil {
			items = append(items, item)
		}
	}
	return ast.ArrayTerm(items...), err
}
