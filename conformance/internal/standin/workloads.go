package standin

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon/tenon/conformance/internal/kube"
)

// Workloads stands in for the Job and Deployment controllers, and runs no Pod.
// An image with "fail" in it fails its Job, or keeps its Deployment unavailable.
func Workloads() Controller {
	return Controller{Name: "workloads", reconcilers: map[kube.Kind]func(pass) error{kube.Job: job, kube.Deployment: deployment}}
}

func crashes(p pass) bool { return fails(p.Text("spec.template.spec.containers.#.image")) }

// workloadCondition has no generation, which these kinds' conditions lack.
func workloadCondition(p pass, conditionType string, status metav1.ConditionStatus, reason, message string) metav1.Condition {
	c := p.condition(conditionType, status, reason, message)
	c.ObservedGeneration = 0
	return c
}

func job(p pass) error {
	if p.Field("status.startTime").Exists() || p.Field("spec.suspend").Bool() {
		return nil
	}
	now := metav1.Now()
	status := fields{"startTime": now, "completionTime": now, "succeeded": 1}
	types, reason, message := []string{"SuccessCriteriaMet", "Complete"}, "CompletionsReached", "the Pod succeeded"
	if crashes(p) {
		status = fields{"startTime": now, "failed": p.Field("spec.backoffLimit").Int() + 1}
		types, reason, message = []string{"FailureTarget", "Failed"}, "BackoffLimitExceeded", "every Pod failed"
	}
	status["conditions"] = []metav1.Condition{
		workloadCondition(p, types[0], metav1.ConditionTrue, reason, message), workloadCondition(p, types[1], metav1.ConditionTrue, reason, message),
	}
	return p.setStatus(status)
}

func deployment(p pass) error {
	if p.Field("status.observedGeneration").Int() == p.GetGeneration() {
		return nil
	}
	replicas := p.Field("spec.replicas").Int()
	ready, status, available, progress := replicas, metav1.ConditionTrue, "MinimumReplicasAvailable", "NewReplicaSetAvailable"
	if crashes(p) {
		ready, status, available, progress = 0, metav1.ConditionFalse, "MinimumReplicasUnavailable", "ProgressDeadlineExceeded"
	}
	return p.setStatus(fields{
		"observedGeneration": p.GetGeneration(),
		"replicas":           replicas, "updatedReplicas": replicas, "readyReplicas": ready, "availableReplicas": ready,
		"conditions": []metav1.Condition{workloadCondition(p, "Available", status, available, ""), workloadCondition(p, "Progressing", status, progress, "")},
	})
}
