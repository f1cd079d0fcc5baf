// Package simulation_test runs the built scheduler, the engine and the cache of
// two hosts through histories that a seed decides, on a clock of its own.
package simulation_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenon/tenon/host/internal/catalog"
	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/memory"
	"github.com/tenon/tenon/host/internal/policy"
)

var (
	seeds     = flag.Int("seeds", 40, "how many histories to try")
	firstSeed = flag.Int("seed", 0, "the first history")
	only      = flag.String("faults", "", "the faults to use, with commas between (default: a few in each history)")
	scheduler = flag.String("scheduler", "../../../bin/plugins/scheduler.wasm", "the plugin file")
)

const (
	stepsInAHistory = 250
	tenancyCount    = 3
	configuration   = `{"purposeMappings": {
		"shared": {"tenancyCount": 3, "template": {"spec": {"profile": "p", "tenancy": "Shared"}}},
		"own": {"template": {"spec": {"profile": "p", "tenancy": "Exclusive"}}}}}`
	holdRule = `package tenon.cleanup
hold contains "protected" if input.object.metadata.labels.protected == "true"`
)

func TestNothingIsDeletedThatIsWantedOrHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var base simulation
		revision, err := catalog.OpenFile(*scheduler, catalog.CacheDir())
		if err != nil {
			t.Fatalf("%v: run `make build` first", err)
		}
		defer revision.Close()
		var errs [3]error
		base.plugin, errs[0] = revision.Configure([]byte(configuration))
		base.holding, errs[1] = policy.Compile(policy.Files{"hold.rego": []byte(holdRule)})
		base.lax, errs[2] = policy.Compile(nil)
		if err := errors.Join(errs[:]...); err != nil {
			t.Fatal(err)
		}

		var total tally
		for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
			s := base
			s.tally = &total
			if s.run(seed); s.failure != "" {
				t.Errorf("-seed %d -seeds 1, %s\nafter:\n%s", seed, s.failure, strings.Join(s.history[max(len(s.history)-60, 0):], "\n"))
			}
		}
		if t.Logf("%+v", total); total.deletes == 0 && *seeds > 1 {
			t.Error("no Cluster was ever deleted, so the oracle has judged nothing")
		}
	})
}

type tally struct{ steps, passes, writes, deletes, restores int }

// simulation is users, faults and two hosts.
type simulation struct {
	*server
	*tally
	model
	plugin       *engine.Plugin
	holding, lax *policy.Set

	random *rand.Rand
	faults []string
	// hosts has the leader first.
	hosts []*host
	names int
	// gap is when the hold went missing from the policies, or zero.
	gap      time.Time
	snapshot *snapshot

	history []string
	failure string
}

func (s *simulation) log(format string, args ...any) {
	if s.failure == "" {
		s.history = append(s.history, time.Now().Format("15:04:05 ")+fmt.Sprintf(format, args...))
	}
}

// fail keeps the first failure, which ends the history.
func (s *simulation) fail(format string, args ...any) {
	if s.failure == "" {
		s.failure = fmt.Sprintf("with %v: ", s.faults) + fmt.Sprintf(format, args...)
	}
}

func (s *simulation) oneIn(n int) bool { return s.random.IntN(n) == 0 }

func pick[T any](s *simulation, items ...T) (item T) {
	if len(items) == 0 {
		return item
	}
	return items[s.random.IntN(len(items))]
}

func (s *simulation) run(seed int) {
	s.random, s.model = rand.New(rand.NewPCG(uint64(seed), 0)), newModel()
	s.server = &server{World: memory.New(time.Now())}
	for _, name := range faultNames {
		if *only == "" && s.oneIn(2) || slices.Contains(strings.Split(*only, ","), name) {
			s.faults = append(s.faults, name)
		}
	}
	s.hosts = []*host{s.newHost(), s.newHost()}
	defer func() {
		for _, h := range s.hosts {
			h.stop()
		}
		synctest.Wait()
	}()
	for i := 0; i < stepsInAHistory && s.failure == ""; i++ {
		s.step()
	}
	if s.failure == "" {
		s.finish()
	}
}

func (s *simulation) newHost() *host {
	h := startHost(&link{server: s.server, late: map[string]bool{}, refused: map[string]bool{}, writing: s.hostWrites}, s.plugin, s.holding)
	synctest.Wait()
	return h
}

// flow lets the watches that are not late deliver, and the caches come to rest.
func (s *simulation) flow() {
	s.publish()
	synctest.Wait()
	for _, h := range s.hosts {
		h.deliver(1<<30, func(kind string) bool { return !h.late[kind] })
	}
	synctest.Wait()
}

func (s *simulation) step() {
	s.steps++
	s.Now = time.Now()
	switch n := s.random.IntN(20); {
	case n < 11:
		s.pass(pick(s, s.hosts[0].parents()...))
	case n < 13 && len(s.backup) > 0:
		s.restoreNext()
	case n < 16:
		s.userActs()
	case n < 17:
		s.wait(pick(s, 300*time.Millisecond, time.Second, 6*time.Second))
	case len(s.faults) > 0:
		faults[pick(s, s.faults...)](s)
	}
	s.flow()
}

func (s *simulation) pass(name string) (outcome engine.Outcome) {
	if name != "" {
		s.passes++
		s.running = name
		outcome = s.hosts[0].pass(name)
		s.log("%s is %s %v", name, outcome.State, outcome.Problem)
	}
	return outcome
}

// wait lets time pass. A gap in policy is short, and a restore takes less than the host waits for one.
func (s *simulation) wait(d time.Duration) {
	if d > time.Second {
		s.closeGap()
	}
	if d < time.Minute || len(s.backup) == 0 {
		time.Sleep(d)
		s.flow()
	}
}

var errLost = errors.New("the connection broke")

// hostWrites lets users in before a write, judges it, and may lose it or its reply.
func (s *simulation) hostWrites(send func()) error {
	for slices.Contains(s.faults, "race") && s.oneIn(3) {
		s.userActs()
		s.flow()
	}
	lossy := slices.Contains(s.faults, "lose")
	if lossy && s.oneIn(15) {
		return errLost
	}
	s.writes++
	send()
	for _, change := range s.publish() {
		s.log("%s: %s %s", s.running, change.Verb, change.Ref)
		s.judge(change)
	}
	if s.oneIn(2) {
		s.flow() // the event comes before the reply
	}
	if lossy && s.oneIn(10) {
		s.log("the reply is lost")
		return errLost
	}
	return nil
}

// finish ends the faults. The host must then give each request its Cluster, and in the end leave nothing.
func (s *simulation) finish() {
	s.log("the faults end")
	s.faults = nil
	s.heal()
	for len(s.backup) > 0 {
		s.restoreNext()
	}
	for _, cluster := range s.all(clusterKind) {
		s.put(clusterKind, cluster.Name, `"labels":{"protected":null}`, "")
	}
	s.converge()
	for _, request := range s.all(requestKind) {
		cluster := s.live(clusterKind, request.Get("status.cluster.name").Str)
		if request.Deleting() || cluster == nil || !slices.Contains(cluster.Finalizers, claimPrefix+request.UID) {
			s.fail("%s has not settled: %s", request.Name, request.Body)
		}
	}
	s.log("all requests are deleted")
	for _, request := range s.all(requestKind) {
		s.delete(request.Name)
	}
	s.converge()
	for _, left := range s.Objects() {
		if left.Kind == requestKind || !s.orphans[left.Name] {
			s.fail("%s is left behind: %v", left.Ref(), left.Meta)
		}
	}
}

// converge runs every parent until a round writes nothing and none waits for a time.
func (s *simulation) converge() {
	s.wait(15 * time.Second)
	for range 12 {
		before, due := s.writes, time.Time{}
		for _, name := range s.hosts[0].parents() {
			if outcome := s.pass(name); outcome.RunAt.After(due) {
				due = outcome.RunAt
			}
			s.flow()
		}
		switch {
		case s.writes != before:
		case due.IsZero():
			return
		default:
			s.wait(time.Until(due))
		}
	}
	s.fail("the host does not come to rest")
}
