package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/tenon/tenon/plugins/internal/openmcp"
	"github.com/tenon/tenon/sdk"
)

const (
	initFailed = "InitFailed"
	// recordKey annotates the Job's ServiceAccount, which outlasts the Job.
	recordKey = "openmcp.cloud/init-record"
	// runKey annotates the Job's Pods, so that a new run is a new Job.
	runKey = "openmcp.cloud/init-run"

	firstDelay, longestDelay = time.Minute, time.Hour
)

var jobs = sdk.NewKind[job]("batch/v1", "Job")

type job struct {
	sdk.Meta `json:"metadata"`
	Spec     struct {
		BackoffLimit int         `json:"backoffLimit"`
		Template     podTemplate `json:"template"`
	} `json:"spec"`
	Status struct {
		Succeeded  int            `json:"succeeded"`
		Conditions sdk.Conditions `json:"conditions"`
	} `json:"status,omitzero"`
}

// record says how init has gone for one Job spec.
type record struct {
	Hash      string    `json:"hash"`
	Attempt   int       `json:"attempt"`
	Succeeded bool      `json:"succeeded,omitzero"`
	Failure   string    `json:"failure,omitzero"`
	RetryAt   time.Time `json:"retryAt,omitzero"`
}

func (r record) run() string { return r.Hash + "-" + strconv.Itoa(r.Attempt) }

// initialize returns nil once the Job, as it is now specified, has succeeded.
func initialize(c *sdk.Context, cfg config, d *deployable) error {
	accountRef, jobRef := openmcp.ServiceAccounts.Named(cfg.Namespace, d.initName()), jobs.Named(cfg.Namespace, d.initName())
	wanted := d.initJob(cfg)
	r, err := readRecord(c, accountRef, wanted)
	if err != nil {
		return err
	}
	live, err := jobRef.Get(c)
	if err != nil {
		return err
	}
	r.advance(live, c.Now)
	encoded, err := json.Marshal(r)
	if err != nil {
		return err
	}

	account := accountRef.Apply(c, sdk.Object{Meta: sdk.Meta{Labels: wanted.Labels, Annotations: map[string]string{recordKey: string(encoded)}}})
	grantInit(c, cfg, d)
	if err := account.Ready(c); openmcp.Blocked(err) {
		return sdk.Because("InitJobCreationFailed", err)
	}
	c.NextWave()

	switch {
	case r.Succeeded:
		jobRef.Keep(c)
		c.NextWave()
		return nil
	case r.Failure != "":
		c.RunAt(r.RetryAt)
		return sdk.Because(initFailed, fmt.Errorf("%s failed on attempt %d: %s; the next is at %s, or when what it runs changes",
			jobRef, r.Attempt, r.Failure, r.RetryAt.Format(time.RFC3339)))
	}
	wanted.Spec.Template.Annotations = map[string]string{runKey: r.run()}
	running := jobRef.Apply(c, wanted, sdk.Recreate, sdk.Background).Until(func(*job) string { return "not complete" })
	if err := running.Ready(c); openmcp.Blocked(err) {
		return sdk.Because("InitJobCreationFailed", err)
	}
	return sdk.Because("InitRunning", c.Await(running))
}

// readRecord returns the record for the wanted Job, which is new if its spec is.
func readRecord(c *sdk.Context, ref sdk.Ref[sdk.Object], wanted job) (record, error) {
	spec, err := json.Marshal(wanted.Spec)
	if err != nil {
		return record{}, err
	}
	fresh := record{Hash: openmcp.Hash(string(spec)), Attempt: 1}
	account, err := ref.Get(c)
	var stored record
	if account != nil && json.Unmarshal([]byte(account.Annotations[recordKey]), &stored) == nil && stored.Hash == fresh.Hash {
		return stored, nil
	}
	return fresh, err
}

// advance notes how the current attempt ended, or starts the next when it is due.
func (r *record) advance(live *job, now time.Time) {
	switch {
	case r.Succeeded:
	case r.Failure != "":
		if !now.Before(r.RetryAt) {
			*r = record{Hash: r.Hash, Attempt: r.Attempt + 1}
		}
	case live == nil || live.Spec.Template.Annotations[runKey] != r.run():
	case live.Status.Succeeded > 0 || live.Status.Conditions.Unmet("Complete", 0) == "":
		r.Succeeded = true
	default:
		for _, condition := range live.Status.Conditions {
			if condition.Type == "Failed" && condition.Status == sdk.True {
				delay := min(firstDelay<<min(max(r.Attempt-1, 0), 10), longestDelay)
				r.Failure, r.RetryAt = cmp.Or(condition.Message, condition.Reason, "no reason given"), now.Add(delay).Truncate(time.Second)
			}
		}
	}
}

func (d *deployable) initJob(cfg config) job {
	labels := d.labels("init-job")
	pod := d.pod(cfg, d.Spec.InitCommand, "init")
	pod.ServiceAccountName, pod.RestartPolicy, pod.Containers[0].Name = d.initName(), "Never", "init"

	j := job{Meta: sdk.Meta{Labels: labels, Annotations: map[string]string{
		"openmcp.cloud/provider-kind":       d.Kind,
		"openmcp.cloud/provider-name":       d.Name,
		"openmcp.cloud/provider-generation": strconv.FormatInt(d.Generation, 10),
	}}}
	j.Spec.BackoffLimit, j.Spec.Template = 4, podTemplate{sdk.Meta{Labels: labels}, pod}
	return j
}
