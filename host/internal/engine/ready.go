package engine

import (
	"cmp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/tenon/tenon/host/internal/object"
)

// Unready says why an object is not ready, or returns "". The test is kstatus,
// except that a Job must be Complete: kstatus accepts one that has started.
func Unready(live *object.Object) string {
	if live.APIVersion == "batch/v1" && live.Kind == "Job" {
		if failed := live.Get(`status.conditions.#(type=="Failed")`); failed.Get("status").Str == "True" {
			return "failed: " + cmp.Or(failed.Get("message").Str, failed.Get("reason").Str)
		}
		if live.Get(`status.conditions.#(type=="Complete").status`).Str != "True" {
			return "not complete"
		}
		return ""
	}
	result, err := status.Compute(&unstructured.Unstructured{Object: live.Map()})
	switch {
	case err != nil:
		return err.Error()
	case result.Status == status.CurrentStatus:
		return ""
	}
	return cmp.Or(result.Message, "not ready")
}
