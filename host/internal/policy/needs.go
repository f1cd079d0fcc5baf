package policy

import (
	"github.com/open-policy-agent/opa/v1/ast"
)

// selection is the part of a JSON value that rules may read. Converting JSON
// for Rego costs more than most evaluations, so the rest is left out.
type selection struct {
	all    bool
	fields map[string]*selection
}

var everything = &selection{all: true}

// field returns what is selected under a key, or nil if nothing is.
func (s *selection) field(key string) *selection {
	if s.all {
		return s
	}
	return s.fields[key]
}

// add selects all that path may lead to.
func (s *selection) add(path ast.Ref) {
	for _, term := range path {
		key, ok := term.Value.(ast.String)
		if !ok {
			break
		}
		if s.fields == nil {
			s.fields = map[string]*selection{}
		}
		if s.fields[string(key)] == nil {
			s.fields[string(key)] = &selection{}
		}
		s = s.fields[string(key)]
	}
	s.all = true
}

// pluginNeeds says what the rules that can match one plugin depend on.
type pluginNeeds struct {
	decisions map[string]*decisionNeeds
	// input is the union over the decisions, so that one conversion of a
	// shared input serves them all.
	input selection
}

type decisionNeeds struct {
	queries []query // of the rules that some file defines
	input   selection
	timed   bool
}

// query binds "result" to one of a decision's rules.
type query struct {
	rule string
	path ast.Ref
	body ast.Body
}

const result = ast.Var("result")

var (
	nowBuiltin  = ast.NowNanos.Ref()
	inputPlugin = ast.MustParseRef("input.plugin")
)

func (s *Set) needsOf(plugin string) *pluginNeeds {
	if known, ok := s.needs.Load(plugin); ok {
		return known.(*pluginNeeds)
	}
	needs := &pluginNeeds{decisions: map[string]*decisionNeeds{}}
	for decision, rules := range decisions {
		d := &decisionNeeds{}
		w := walker{compiler: s.compiler, plugin: plugin, seen: map[*ast.Rule]bool{}}
		for _, rule := range rules {
			path := tenonRoot.Concat([]*ast.Term{ast.StringTerm(decision), ast.StringTerm(rule)})
			if w.follow(path) {
				d.queries = append(d.queries, query{rule, path, ast.NewBody(ast.Equality.Expr(ast.NewTerm(path), ast.NewTerm(result)))})
			}
		}
		for _, path := range w.inputs {
			d.input.add(path)
			needs.input.add(path)
		}
		d.timed = w.timed || d.input.field("now") != nil
		needs.decisions[decision] = d
	}
	s.needs.Store(plugin, needs)
	return needs
}

// walker collects what a rule reads, through all the rules that it uses.
type walker struct {
	compiler *ast.Compiler
	plugin   string // "" once a rule may change input.plugin
	seen     map[*ast.Rule]bool
	inputs   []ast.Ref
	timed    bool
}

// follow visits the rules that ref may lead to, and reports whether any of
// them can match.
func (w *walker) follow(ref ast.Ref) (found bool) {
	for _, rule := range w.compiler.GetRulesDynamicWithOpts(ref, ast.RulesOptions{IncludeHiddenModules: true}) {
		if w.isForAnotherPlugin(rule) {
			// It may still be evaluated, and has to fail for the same reason.
			w.inputs = append(w.inputs, inputPlugin[1:])
			continue
		}
		found = true
		if !w.seen[rule] {
			w.seen[rule] = true
			w.visit(rule)
		}
	}
	return found
}

func (w *walker) visit(rule *ast.Rule) {
	ast.WalkWiths(rule, func(*ast.With) bool {
		if w.plugin != "" {
			w.plugin, w.seen = "", map[*ast.Rule]bool{}
		}
		return true
	})
	ast.WalkRefs(rule, func(ref ast.Ref) bool {
		switch {
		case ref.HasPrefix(ast.InputRootRef):
			w.inputs = append(w.inputs, ref[1:])
		case ref.HasPrefix(ast.DefaultRootRef):
			w.follow(ref)
		case ref.Equal(nowBuiltin):
			w.timed = true
		}
		return false
	})
}

// isForAnotherPlugin recognizes the condition input.plugin == "other".
func (w *walker) isForAnotherPlugin(rule *ast.Rule) bool {
	if w.plugin == "" || rule.Else != nil {
		return false
	}
	for _, expr := range rule.Body {
		if !expr.IsEquality() || expr.Negated || len(expr.With) > 0 || !inputPlugin.Equal(expr.Operand(0).Value) {
			continue
		}
		if name, ok := expr.Operand(1).Value.(ast.String); ok && string(name) != w.plugin {
			return true
		}
	}
	return false
}
