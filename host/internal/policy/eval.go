package policy

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/metrics"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/topdown"
)

// timeout bounds the evaluation of one question.
const timeout = time.Second

func (a *Asker) ask(ctx context.Context, decision string, in input) Verdict {
	needs := a.needs.decisions[decision]
	if len(needs.queries) == 0 {
		return Verdict{}
	}
	verdict, err := a.evaluate(ctx, needs, in)
	if err != nil {
		verdict = Verdict{Timed: true}
		message := failure(ctx, decision, err)
		if *verdict.messages(decisions[decision][0]) = []string{message}; decision != "cleanup" {
			a.failure = message
		}
	}
	a.denied = a.denied || len(verdict.Deny) > 0 && decision != "schedule"
	return verdict
}

func (v *Verdict) messages(rule string) *[]string {
	switch rule {
	case "hold":
		return &v.Hold
	case "retain":
		return &v.Retain
	}
	return &v.Deny
}

func failure(ctx context.Context, decision string, err error) string {
	var cause *topdown.Error
	switch {
	case ctx.Err() != nil:
		return fmt.Sprintf("tenon.%s was interrupted: %v", decision, ctx.Err())
	case topdown.IsCancel(err):
		return fmt.Sprintf("tenon.%s timed out after %v", decision, timeout)
	case errors.As(err, &cause):
		return at(fmt.Sprintf("tenon.%s failed: %s", decision, cause.Message), cause.Location)
	}
	return fmt.Sprintf("tenon.%s failed: %v", decision, err)
}

func at(message string, where *ast.Location) string {
	if where == nil {
		return message
	}
	return fmt.Sprintf("%s (policy %s:%d)", message, where.File, where.Row)
}

// evaluation is one question being answered.
type evaluation struct {
	*Asker
	input  *ast.Term
	txn    storage.Transaction
	cancel topdown.Cancel

	timer   *time.Timer
	left    time.Duration
	resumed time.Time
}

func (e *evaluation) pause() {
	e.timer.Stop()
	e.left -= time.Since(e.resumed)
}

func (e *evaluation) resume() {
	e.resumed = time.Now()
	e.timer = time.AfterFunc(e.left, e.cancel.Cancel)
}

func (a *Asker) evaluate(ctx context.Context, needs *decisionNeeds, in input) (Verdict, error) {
	e := &evaluation{Asker: a, cancel: topdown.NewCancel(), left: timeout}
	verdict := Verdict{Timed: needs.timed}
	var err error
	if e.input, err = a.build(in, &needs.input); err != nil {
		return verdict, err
	}
	if e.txn, err = a.set.store.NewTransaction(ctx); err != nil {
		return verdict, err
	}
	defer a.set.store.Abort(ctx, e.txn)
	defer context.AfterFunc(ctx, e.cancel.Cancel)()
	e.resume()
	defer e.pause()

	for _, q := range needs.queries {
		value, err := e.run(ctx, q, nil)
		if err != nil {
			return verdict, err
		}
		switch value := value.(type) {
		case ast.Set:
			if value.Len() > 0 {
				*verdict.messages(q.rule), err = e.locate(ctx, q, value)
			}
		case ast.Object:
			verdict.Score, err = e.sum(ctx, q, value)
		}
		if err != nil {
			return verdict, err
		}
	}
	return verdict, nil
}

func (e *evaluation) run(ctx context.Context, q query, tracer topdown.QueryTracer) (value ast.Value, err error) {
	run := topdown.NewQuery(q.body).
		WithCompiler(e.set.compiler).WithStore(e.set.store).WithTransaction(e.txn).
		WithInput(e.input).WithTime(e.subject.Now).WithBuiltins(e.builtins()).
		WithStrictBuiltinErrors(true).WithCancel(e.cancel).WithMetrics(metrics.NoOp())
	if tracer != nil {
		run = run.WithQueryTracer(tracer)
	}
	err = run.Iter(ctx, func(bindings topdown.QueryResult) error {
		value = bindings[result].Value
		return nil
	})
	return value, err
}

// locate evaluates the rule again, traced, to add each message's position.
func (e *evaluation) locate(ctx context.Context, q query, set ast.Set) ([]string, error) {
	trace := &origins{path: q.path}
	if _, err := e.run(ctx, q, trace); err != nil {
		return nil, err
	}
	messages := make([]string, 0, set.Len())
	for _, term := range set.Slice() {
		where := trace.found[term.String()]
		text, ok := term.Value.(ast.String)
		if !ok {
			return nil, &topdown.Error{Location: where, Message: fmt.Sprintf("%s takes strings, not %s", q.rule, ast.ValueName(term.Value))}
		}
		messages = append(messages, at(string(text), where))
	}
	slices.Sort(messages)
	return messages, nil
}

func (e *evaluation) sum(ctx context.Context, q query, scores ast.Object) (float64, error) {
	var total float64
	err := scores.Iter(func(name, score *ast.Term) error {
		number, _ := score.Value.(ast.Number)
		if n, ok := number.Float64(); ok && !math.IsInf(total+n, 0) {
			total += n
			return nil
		}
		trace := &origins{path: q.path}
		if _, err := e.run(ctx, q, trace); err != nil {
			return err
		}
		return &topdown.Error{Location: trace.found[name.String()], Message: fmt.Sprintf("score[%v] is not a finite number", name)}
	})
	return total, err
}

// origins is a tracer that notes which rule gave each key of a set or object.
type origins struct {
	path  ast.Ref
	found map[string]*ast.Location
}

func (*origins) Enabled() bool               { return true }
func (*origins) Config() topdown.TraceConfig { return topdown.TraceConfig{} }

func (o *origins) TraceEvent(event topdown.Event) {
	rule, ok := event.Node.(*ast.Rule)
	if !ok || event.Op != topdown.ExitOp || !rule.Ref().HasPrefix(o.path) {
		return
	}
	term := rule.Head.Key
	if ref := rule.Head.Ref(); rule.Head.RuleKind() == ast.SingleValue {
		term = ref[len(ref)-1]
	}
	if o.found == nil {
		o.found = map[string]*ast.Location{}
	}
	// Of two rules with one message, always name the same.
	key := event.Plug(term).String()
	if first := o.found[key]; first == nil || rule.Location.Compare(first) < 0 {
		o.found[key] = rule.Location
	}
}
