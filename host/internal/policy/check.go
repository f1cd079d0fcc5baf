package policy

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"
	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/tenon/tenon/policies"
)

var tenonRoot = ast.MustParseRef("data.tenon")

// step returns the name at ref[i], or "" if there is none.
func step(ref ast.Ref, i int) string {
	if i >= len(ref) {
		return ""
	}
	name, _ := ref[i].Value.(ast.String)
	return string(name)
}

// decisionOf returns the decision that a path under data.tenon belongs to.
func decisionOf(path ast.Ref) (string, bool) {
	name := step(path, 2)
	return name, path.HasPrefix(tenonRoot) && decisions[name] != nil
}

// inputSchemas has each decision's input and, for rules outside a decision,
// which any of them may use, the union.
var inputSchemas = sync.OnceValue(func() *ast.SchemaSet {
	set, union := ast.NewSchemaSet(), map[string]any{}
	for _, decision := range slices.Sorted(maps.Keys(decisions)) {
		var schema struct{ Properties map[string]any }
		if err := json.Unmarshal(policies.InputSchema(decision), &schema); err != nil {
			panic(err) // the schemas are embedded
		}
		set.Put(schemaRef(decision), map[string]any{"type": "object", "properties": schema.Properties})
		maps.Copy(union, schema.Properties)
	}
	set.Put(ast.SchemaRootRef, map[string]any{"type": "object", "properties": union})
	return set
})

func schemaRef(decision string) ast.Ref { return ast.SchemaRootRef.Append(ast.StringTerm(decision)) }

// typeInputs annotates each rule of a decision with its input's schema.
func typeInputs(c *ast.Compiler) *ast.Error {
	for _, module := range c.Modules {
		for _, first := range module.Rules {
			decision, ok := decisionOf(first.Ref())
			for rule := first; ok && rule != nil; rule = rule.Else {
				annotation := ast.Annotations{
					Scope:    "rule",
					Location: rule.Location,
					Schemas:  []*ast.SchemaAnnotation{{Path: ast.InputRootRef, Schema: schemaRef(decision)}},
				}
				module.Annotations = append(module.Annotations, annotation.Copy(rule))
			}
		}
	}
	return nil
}

// checkDecisions refuses what looks like a decision but would never be asked,
// since such a rule silently allows everything.
func checkDecisions(c *ast.Compiler) *ast.Error {
	var used []ast.Ref
	for _, module := range c.Modules {
		for _, rule := range module.Rules {
			ast.WalkRefs(rule, func(ref ast.Ref) bool {
				if ref.HasPrefix(tenonRoot) {
					used = append(used, ref.GroundPrefix())
				}
				return false
			})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Modules)) {
		if isTest(name) {
			continue
		}
		module := c.Modules[name]
		if err := checkPackage(module.Package); err != nil {
			return err
		}
		for _, rule := range module.Rules {
			if err := checkRule(rule, used); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkPackage(pkg *ast.Package) *ast.Error {
	root, name := step(pkg.Path, 1), step(pkg.Path, 2)
	isDecision := decisions[name] != nil
	if root == "tenon" && (name == "" || name == "lib" || isDecision && len(pkg.Path) == 3) {
		return nil
	}
	if root != "tenon" && (!isDecision || !resembles(root, "tenon")) {
		return nil
	}
	return ast.NewError(ast.CompileErr, pkg.Location,
		"unknown %v: Tenon asks tenon.schedule, tenon.cleanup, tenon.apply and tenon.access", pkg)
}

func resembles(a, b string) bool { return levenshtein.ComputeDistance(strings.ToLower(a), b) <= 2 }

// Rules named so are never helpers.
var decisionRules = []string{"deny", "hold", "retain", "score"}

// exemptions are the sets that the default guards read. They stay valid when
// a guard is replaced.
var exemptions = []string{"exempt", "exempt_source"}

func checkRule(rule *ast.Rule, used []ast.Ref) *ast.Error {
	path := rule.Ref()
	if !path.HasPrefix(tenonRoot) || step(path, 2) == "lib" {
		return nil
	}
	decision, ok := decisionOf(path)
	name := step(path, 3)
	if ok && (slices.Contains(decisions[decision], name) || slices.Contains(exemptions, name)) {
		return checkShape(rule, name)
	}
	prefix := path.GroundPrefix()
	name = step(prefix, len(prefix)-1)
	isUsed := slices.ContainsFunc(used, func(ref ast.Ref) bool { return ref.HasPrefix(prefix) || prefix.HasPrefix(ref) })
	looksAsked := rule.Head.RuleKind() == ast.MultiValue || !path.IsGround() || name == "allow" ||
		slices.ContainsFunc(decisionRules, func(known string) bool { return resembles(name, known) || ok && resembles(step(path, 3), known) })
	switch {
	case ok && (slices.Contains(decisionRules, step(path, 3)) || !isUsed && looksAsked):
		return ast.NewError(ast.CompileErr, rule.Location, "tenon.%s has no rule %q: Tenon asks it for %s",
			decision, step(path, 3), strings.Join(decisions[decision], " and "))
	case !isUsed && looksAsked:
		return ast.NewError(ast.CompileErr, rule.Location,
			"nothing asks %v: decisions are in tenon.schedule, tenon.cleanup, tenon.apply and tenon.access", prefix)
	}
	return nil
}

func checkShape(rule *ast.Rule, name string) *ast.Error {
	head, depth := rule.Head, len(rule.Ref())
	if name == "score" {
		if depth != 5 || head.RuleKind() != ast.SingleValue || len(head.Args) > 0 || !mayBe[ast.Number](head.Value) {
			return ast.NewError(ast.TypeErr, rule.Location, `score maps names to numbers: write score["name"] := 10 if { ... }`)
		}
		return nil
	}
	if depth != 4 || head.RuleKind() != ast.MultiValue || name != "exempt_source" && !mayBe[ast.String](head.Key) {
		return ast.NewError(ast.TypeErr, rule.Location, `%s is a set of messages: write %[1]s contains "why" if { ... }`, name)
	}
	return nil
}

// mayBe is false for a literal that is not a T.
func mayBe[T ast.Value](term *ast.Term) bool {
	switch term.Value.(type) {
	case T:
		return true
	case ast.Null, ast.Boolean, ast.Number, ast.String, ast.Object, ast.Set, *ast.Array:
		return false
	}
	return true
}
