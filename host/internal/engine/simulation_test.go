package engine_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/memory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// For a longer run, and to repeat one seed:
//
//	go test ./host/internal/engine -run Simulation -seeds 5000
//	go test ./host/internal/engine -run 'SimulationOfFaults/^1234$' -seeds 5000
var seeds = flag.Int("seeds", 60, "how many histories the simulation tries")

func TestSimulationOfFaults(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			s := simulate(t, seed)
			s.faulty = true
			s.run(100)
		})
	}
}

func TestSimulationOfACrashAtEachWrite(t *testing.T) {
	for seed := range max(*seeds/60, 1) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			for write := 1; ; write++ {
				s := simulate(t, seed)
				s.crashAt = write
				if s.run(20); s.crashes == 0 {
					return
				}
			}
		})
	}
}

// simulation is users, other controllers and a host, acting in an order that a seed decides.
type simulation struct {
	*fixture
	random  *rand.Rand
	faulty  bool
	crashAt int
	crashes int
	depth   int
	// focus is the part of the menu that this history uses. Few objects make for many races.
	focus   []int
	placing bool
	cache   map[inventory.Key]*object.Object
	// busy holds the parents with a pass under way, and foreign the UIDs of others' objects.
	busy, foreign map[string]bool
	history       []string
}

var (
	parents = []abi.Ref{app, appRef("two"), appRef("three"), appRef("four")}
	// lent belongs to someone else. Each parent may set a field on it.
	lent = configMap("lent")
)

// spec is what a simulated user asks for.
type spec struct {
	Wants   []int
	Value   string
	Placed  bool
	Outcome abi.Outcome
}

func specOf(parent *object.Object) (s spec) {
	_ = json.Unmarshal([]byte(parent.Get("spec").Raw), &s) // edit wrote it
	return s
}

// menu is all that a parent may want. No two share a wave, so that the order of requests is the seed's alone.
func menu(parent, value string) []abi.Write {
	writes := []abi.Write{
		want(configMap(parent+"-plain"), value),
		want(configMap(parent+"-retained"), value, abi.Options{Retain: true}),
		want(configMap("by-finalizer"), "shared", holder(parent, false)),
		want(configMap("contested"), value),
		want(on(edge, configMap(parent+"-remote")), value),
		want(configMap("by-label"), "shared", holder(parent, true)),
		want(configMap(parent+"-once"), "first", abi.Options{Create: abi.CreateOnce, Background: true}),
		{Ref: lent, Object: fmt.Appendf(nil, `{"data":{%q:%q}}`, parent, value), Options: never},
	}
	for i := range writes {
		writes[i].Wave = i
	}
	return writes
}

func wanted(parent *object.Object) (writes []abi.Write) {
	s := specOf(parent)
	all := menu(parent.Name, s.Value)
	for _, i := range s.Wants {
		writes = append(writes, all[i])
	}
	return writes
}

func simulated(c *call) {
	if c.request.Finalize {
		return
	}
	s := specOf(c.parent)
	if c.Outcome = s.Outcome; s.Placed {
		place(c) // it takes a failed read for an empty one
		_, err := fmt.Sscanf(c.Writes[0].Ref.Name, "pool-%d", &c.Writes[0].Wave)
		c.must(err)
		c.Writes[0].Wave += 10
	}
	c.declare(wanted(c.parent)...)
}

func simulate(t *testing.T, seed int) *simulation {
	s := &simulation{
		random: rand.New(rand.NewPCG(uint64(seed), 0)),
		cache:  map[inventory.Key]*object.Object{}, busy: map[string]bool{}, foreign: map[string]bool{},
	}
	s.fixture = setUp(narrator{t, s})
	s.runs(simulated)
	s.Kind.Finalize, s.placing = s.oneIn(2), seed%2 == 0
	s.focus = s.random.Perm(len(menu("", "")))[:pick(s, 2, 3, 4)]
	if seed%10 == 0 {
		s.focus = s.random.Perm(len(menu("", "")))
	}
	s.put(lent, `{"data":{"k":"theirs"}}`)
	for _, parent := range parents {
		s.edit(parent, abi.Complete)
	}
	s.refreshAll()
	return s
}

// narrator adds what led up to a failure.
type narrator struct {
	*testing.T
	s *simulation
}

func (n narrator) Fatalf(format string, args ...any) {
	n.Helper()
	n.T.Fatalf("%s\nafter:\n%s", fmt.Sprintf(format, args...), strings.Join(n.s.history[max(len(n.s.history)-40, 0):], "\n"))
}

func (s *simulation) log(format string, args ...any) {
	s.history = append(s.history, fmt.Sprintf(format, args...))
}

func (s *simulation) oneIn(n int) bool { return s.random.IntN(n) == 0 }

func pick[T any](s *simulation, items ...T) T { return items[s.random.IntN(len(items))] }

func (s *simulation) edit(parent abi.Ref, outcome abi.Outcome) {
	next := spec{Value: pick(s, "x", "y"), Placed: s.placing && !s.oneIn(3), Outcome: outcome}
	for _, i := range s.focus {
		if s.oneIn(2) {
			next.Wants = append(next.Wants, i)
		}
	}
	s.log("a user sets %s to %v", parent.Name, next)
	s.put(parent, `{"spec":`+string(object.Encode(next))+`}`)
}

func (s *simulation) step() {
	parent := pick(s, parents...)
	child := menu(parent.Name, "")[pick(s, s.focus...)]
	live := s.live(child.Ref)
	switch n := s.random.IntN(24); {
	case n < 12:
		s.reconcile(parent)
	case n < 15:
		s.edit(parent, pick(s, abi.Complete, abi.Complete, abi.Complete, abi.Waiting, abi.Failed))
	case n == 15 && s.live(parent) != nil:
		s.log("a user deletes %s", parent.Name)
		s.delete(parent)
	case n < 18:
		s.refresh(parent)
	case n == 18:
		s.refreshAll()
	case n == 19:
		s.refresh(child.Ref)
	case live == nil || child.Ref == lent || s.foreign[live.UID] || child.Holder.Prefix != "" && !child.Holder.Label:
	case n == 20 && child.Create == abi.CreateAlways:
		s.log("someone edits %s", child.Ref.Name)
		s.put(child.Ref, `{"data":{"k":"drifted"}}`)
	case n == 21 && !live.Deleting():
		s.log("someone puts a finalizer on %s", child.Ref.Name)
		s.setFinalizers(child.Ref, "example.org/slow")
	default:
		s.log("someone removes %s", child.Ref.Name)
		if s.setFinalizers(child.Ref); s.live(child.Ref) != nil {
			s.delete(child.Ref)
		}
		if s.oneIn(2) {
			s.log("and makes their own")
			s.put(child.Ref, `{"data":{"k":"theirs"}}`)
			s.foreign[s.live(child.Ref).UID] = true
		}
	}
	if !s.faulty {
		s.refreshAll()
	}
}

func (s *simulation) reconcile(ref abi.Ref) (outcome engine.Outcome) {
	parent := s.cache[inventory.KeyOf(located(ref))]
	if parent == nil || s.busy[ref.Name] {
		return outcome
	}
	s.busy[ref.Name] = true
	defer delete(s.busy, ref.Name)
	n := &network{simulation: s, parent: parent, life: s.crashes, salt: s.random.Uint64()}
	input := s.Input
	input.Parent, input.Now = parent, start
	return engine.Prepare(ctx, n, input).Run(ctx, n)
}

func ownerOf(parent abi.Ref) inventory.Owner { return inventory.OwnerOf("demo", located(parent)) }

// checkChange judges a write of a pass by the parent that the pass saw.
func (n *network) checkChange(change memory.Change) {
	if change.Before == nil || change.Ref.Kind == app.Kind {
		return
	}
	parent, name := n.parent, change.Ref.Name
	_, ours := ownerOf(parent.Ref(home)).MarkOn(change.Before)
	isOthers := func(claim string) bool { return claim != claimPrefix+parent.Name }
	isIt := func(w abi.Write) bool { return w.Ref.Name == name }
	var fault string
	switch shared := change.Before.Annotations[inventory.OwnerKey] == "demo"; {
	case !ours && !shared && name != lent.Name:
		fault = "wrote to what is not its own"
	case slices.ContainsFunc(holders(change.Before), func(claim string) bool { return isOthers(claim) && !slices.Contains(holders(change.After), claim) }):
		fault = "took another's claim off"
	case change.Verb != "delete":
	case !ours || name == lent.Name || slices.ContainsFunc(holders(change.Before), isOthers):
		fault = "deleted what is also another's"
	case strings.HasSuffix(name, "-retained"):
		fault = "deleted what is retained"
	case !parent.Deleting() && (n.blind || specOf(parent).Outcome != abi.Complete || slices.ContainsFunc(wanted(parent), isIt)):
		fault = "deleted what it may still want"
	}
	if fault != "" {
		n.t.Fatalf("%s %s: %s", parent.Name, fault, name)
	}
}

// checkWorld holds after every write, so it would after a crash there.
func (s *simulation) checkWorld() {
	objects := s.Objects()
	for _, parent := range parents {
		var record inventory.Inventory
		if live := s.live(parent); live != nil && slices.Contains(live.Finalizers, finalizer) {
			record = s.record(parent)
		}
		owner := ownerOf(parent)
		for _, o := range objects {
			ref := o.Ref()
			if ref.Target == home {
				ref.Target = abi.Target{}
			}
			mark, marked := owner.MarkOn(o.Object)
			needsEntry := marked && !mark.Retain && !o.Deleting() || slices.Contains(holders(o.Object), claimPrefix+parent.Name)
			if _, recorded := record.Entries[inventory.KeyOf(ref)]; needsEntry && !recorded {
				s.t.Fatalf("%s has leaked %s", parent.Name, ref)
			}
			if o.Kind == "Pool" && len(holders(o.Object)) > poolSize {
				s.t.Fatalf("%s is overbooked by %v", o.Name, holders(o.Object))
			}
		}
	}
}

func (s *simulation) run(steps int) {
	for range steps {
		s.step()
	}

	s.log("the faults end, and others let go")
	s.faulty = false
	for _, o := range s.Objects() {
		if s.foreign[o.UID] {
			s.delete(o.Ref())
		} else if slices.Contains(o.Finalizers, "example.org/slow") {
			s.setFinalizers(o.Ref())
		} else if o.Kind == app.Kind {
			s.put(o.Ref(), `{"spec":{"Outcome":"complete"}}`)
		}
	}
	s.converge()
	for _, parent := range parents {
		if s.live(parent) != nil {
			s.checkSettled(parent)
		}
	}

	s.log("all parents are deleted")
	for _, parent := range parents {
		if s.live(parent) != nil {
			s.delete(parent)
		}
	}
	s.converge()
	for _, o := range s.Objects() {
		if o.Name != lent.Name && !strings.HasSuffix(o.Name, "-retained") {
			s.t.Fatalf("%s is left behind: %s", o.Ref(), object.Encode(o.Meta))
		}
	}
	s.equal("the lent object", fmt.Sprint(s.live(lent).Get("data").Raw, s.live(lent).Annotations), `{"k":"theirs"}map[]`)
}

// converge runs all parents until a round sends no write.
func (s *simulation) converge() {
	s.refreshAll()
	for range 8 {
		before := s.writes
		for _, parent := range parents {
			s.reconcile(parent)
		}
		if s.writes == before {
			return
		}
	}
	s.t.Fatalf("the host still writes after 8 rounds")
}

// checkSettled requires that a parent has all that it wants, and nothing else.
func (s *simulation) checkSettled(ref abi.Ref) {
	parent, outcome := s.live(ref), s.reconcile(ref)
	if contested := s.live(configMap("contested")); contested != nil && outcome.Problem != nil && outcome.Problem.Reason == engine.ReasonConflict {
		owner := contested.Annotations[inventory.OwnerKey]
		s.is(outcome, engine.Failed, "team/contested belongs to "+owner)
		s.equal("in conflict with itself", owner == ownerOf(ref).Name, false)
		return
	}
	s.is(outcome, engine.Ready)
	entries := len(wanted(parent))
	for _, w := range wanted(parent) {
		live := s.live(w.Ref)
		if _, marked := ownerOf(ref).MarkOn(live); !marked || !strings.Contains(live.Get("data").Raw, strings.Trim(string(w.Object[len(`{"data":`):]), "{}")) {
			s.t.Fatalf("%s is ready without %s as declared", ref.Name, w.Ref)
		}
	}
	pools, err := s.World.List(ctx, located(pool("")), nil)
	s.ok(err)
	claims := len(slices.DeleteFunc(pools, func(o *object.Object) bool { return !slices.Contains(o.Finalizers, claimPrefix+ref.Name) }))
	s.equal(ref.Name+"'s pools", claims, map[bool]int{true: 1}[specOf(parent).Placed])
	s.equal(ref.Name+"'s entries", len(s.record(ref).Entries), entries+claims)
}
