package engine_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// poolSize is how many parents a Pool has room for.
const poolSize = 2

func holder(name string, label bool) abi.Options {
	return abi.Options{Holder: abi.Holder{Prefix: claimPrefix, Name: name, Label: label}}
}

func holders(live *object.Object) []string {
	return append(inventory.Holders(live, holder("", false).Holder), inventory.Holders(live, holder("", true).Holder)...)
}

// place keeps the parent's Pool, or takes the best with room, or makes one.
func place(c *call) {
	claim := func(name string) { c.declare(want(pool(name), "pool", holder(c.parent.Name, false))) }
	decode := func(raw []byte) *object.Object {
		o, err := object.Decode(raw)
		c.must(err)
		return o
	}
	if claimed := c.ask(abi.Query{List: &abi.List{Ref: pool(""), Finalizer: claimPrefix + c.parent.Name}}).Objects; len(claimed) > 0 {
		claim(decode(claimed[0]).Name)
		return
	}
	vacancies := &abi.List{Ref: pool(""), Vacancy: abi.Vacancy{Prefix: claimPrefix, Limit: poolSize}}
	best, score := "", -1.0
	for _, candidate := range c.ask(abi.Query{Rank: &abi.Rank{Existing: vacancies, Prefix: claimPrefix}}).Candidates {
		if o := decode(candidate.Object); len(candidate.Denied) == 0 && !o.Deleting() && candidate.Score > score {
			best, score = o.Name, candidate.Score
		}
	}
	for i := 0; best == ""; i++ {
		if name := fmt.Sprint("pool-", i); c.get(pool(name)).Object == nil {
			best = name
		}
	}
	claim(best)
}

func sharing(t *testing.T, label bool) (f *fixture, second abi.Ref) {
	f, second = setUp(t), appRef("second")
	f.put(second, `{}`)
	f.runs(func(c *call) { c.declare(want(a, "1", holder(c.parent.Name, label))) })
	f.settles(engine.Ready)
	return f, second
}

func TestTheLastHolderDeletes(t *testing.T) {
	for _, label := range []bool{false, true} {
		f, second := sharing(t, label)
		f.is(f.settle(second), engine.Ready)
		before := f.writes
		f.settles(engine.Ready)
		f.equal("writes of the first holder", f.writes, before)

		// Each plans to leave while the other still holds.
		f.delete(app)
		f.delete(second)
		late := f.plan(second)
		f.settles(engine.Deleted)
		f.holds("a=1")
		f.equal("holders", holders(f.live(a)), []string{claimPrefix + "second"})
		f.is(late.Run(ctx, f.server), engine.Deleted)
		f.holds("")
	}
}

func TestANewcomerSavesAnObjectFromItsLastHolder(t *testing.T) {
	for _, label := range []bool{false, true} {
		f, second := sharing(t, label)
		f.delete(app)
		leaving := f.plan(app)
		f.is(f.settle(second), engine.Ready)
		leaving.Run(ctx, f.server)
		f.settles(engine.Deleted)
		f.holds("a=1")
		f.equal("deleting", f.live(a).Deleting(), false)
	}
}

func TestARenamedHolderLeavesNoClaimBehind(t *testing.T) {
	held := once
	held.Holder = holder("old", false).Holder
	f := setUp(t).having(want(a, "1", held)).having(want(a, "1", holder("new", false)))
	f.equal("holders", holders(f.live(a)), []string{claimPrefix + "new"})
	f.having().holds("")
}

func TestRacingParentsNeitherOverbookNorDuplicate(t *testing.T) {
	f := setUp(t)
	f.Turns = new(engine.Turns)
	f.runs(place)
	var racing sync.WaitGroup
	for i := range 10 {
		parent := appRef(fmt.Sprint("app-", i))
		f.put(parent, `{}`)
		racing.Go(func() {
			if outcome := f.pass(parent); outcome.State != engine.Ready {
				t.Errorf("%s is %s after its turn: %v", parent, outcome.State, outcome.Problem)
			}
		})
	}
	racing.Wait()
	f.holds("pool-0=pool pool-1=pool pool-2=pool pool-3=pool pool-4=pool")
	for i := range 5 {
		f.equal("holders", len(holders(f.live(pool(fmt.Sprint("pool-", i))))), poolSize)
	}
}

func TestADiscardedPlanGivesUpItsTurn(t *testing.T) {
	f := setUp(t)
	f.Turns = new(engine.Turns)
	f.runs(place)
	f.plan(app).Discard()
	f.holds("")
	f.settles(engine.Ready)
}

func TestSchedulePolicyScoresAndDeniesPlaces(t *testing.T) {
	f := setUp(t)
	for _, name := range []string{"denied", "plain", "scored"} {
		f.put(pool(name), `{"metadata":{"annotations":{"tenon.dev/owner":"demo"}}}`)
	}
	f.rules("schedule", `deny contains "no" if input.candidate.metadata.name == "denied"
score["x"] := 1 if { input.candidate.metadata.name in {"denied", "scored"}; not input.new; input.holders == 0 }`)
	f.runs(place)
	f.settles(engine.Ready)
	f.holds("denied plain scored=pool")
}

func TestOnlyANewHolderNeedsSchedulesApproval(t *testing.T) {
	f := setUp(t)
	defaults := f.Policies
	f.rules("schedule", `deny contains "closed"`)
	closed := f.Policies
	f.runs(func(c *call) {
		c.Status = []byte(`{"pool":"p"}`)
		c.declare(want(pool("p"), "1", holder("app", false)))
	})
	f.settles(engine.Failed, "Denied", "closed")
	f.forge(inventory.Entry{Ref: pool("p")})
	f.settles(engine.Failed, "Denied", "closed")
	f.holds("")

	f.Policies = defaults
	f.settles(engine.Ready)
	f.Policies = closed
	f.setFinalizers(pool("p"))
	f.settles(engine.Ready)
	f.equal("the restored claim", holders(f.live(pool("p"))), []string{claimPrefix + "app"})
	f.setFinalizers(pool("p"))
	f.delete(pool("p"))
	f.settles(engine.Ready)
	f.holds("p=1")
}
