package engine

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

const (
	maxConditions = 256
	maxDecoded    = 64 << 20
	maxStatus     = 3 << 20
)

// decodeMessage bounds what a guest's message becomes: "{}," makes a struct of
// hundreds of bytes. A short message cannot reach the bound, and is not counted.
func decodeMessage(raw []byte, into any) error {
	if len(raw) < maxDecoded>>8 {
		return json.Unmarshal(raw, into, json.RejectUnknownMembers(true))
	}
	var decoded uintptr
	tooLarge := fmt.Errorf("decoded, it is larger than the limit of %d MiB", maxDecoded>>20)
	count := json.UnmarshalFromFunc(func(_ *jsontext.Decoder, value any) error {
		if decoded += reflect.TypeOf(value).Elem().Size(); decoded > maxDecoded {
			return tooLarge
		}
		return errors.ErrUnsupported // decode it as usual
	})
	err := json.Unmarshal(raw, into, json.RejectUnknownMembers(true), json.WithUnmarshalers(count))
	if errors.Is(err, tooLarge) {
		return tooLarge
	}
	return err
}

// DecodeResult parses and checks what a guest returned.
func DecodeResult(raw []byte) (abi.Result, error) {
	var result abi.Result
	if err := decodeMessage(raw, &result); err != nil {
		return abi.Result{}, fmt.Errorf("its result is not valid: %w", err)
	}
	if len(result.Status) > maxStatus {
		return abi.Result{}, fmt.Errorf("its status is larger than the limit of %d MiB", maxStatus>>20)
	}
	if _, err := object.Map(result.Status); err != nil {
		return abi.Result{}, errors.New("its status is not an object")
	}
	named := len(result.Writes) + len(result.Keep) + len(result.Retain) + len(result.Delete) + len(result.Remove)
	switch {
	case !slices.Contains([]abi.Outcome{abi.Complete, abi.Waiting, abi.Failed, abi.Skipped}, result.Outcome):
		return abi.Result{}, fmt.Errorf("its result has the outcome %.40q", result.Outcome)
	case named > 2*inventory.MaxEntries:
		return abi.Result{}, fmt.Errorf("its result names %d objects; the limit is %d", named, 2*inventory.MaxEntries)
	case len(result.Conditions) > maxConditions:
		return abi.Result{}, fmt.Errorf("its result has %d conditions; the limit is %d", len(result.Conditions), maxConditions)
	}
	for i, c := range result.Conditions {
		if slices.ContainsFunc(result.Conditions[:i], func(earlier abi.Condition) bool { return earlier.Type == c.Type }) {
			return abi.Result{}, fmt.Errorf("its result has the condition %.80q twice", c.Type)
		}
		if c.Type == "" || !slices.Contains([]string{"True", "False", "Unknown"}, c.Status) {
			return abi.Result{}, fmt.Errorf("its condition %.80q has the status %.40q", c.Type, c.Status)
		}
	}
	return result, nil
}
