package openmcp

import "github.com/tenon/tenon/sdk"

// Blocked reports whether an error from Ready is more than a write that is
// still to be made: a denial, a conflict or a failure to look.
func Blocked(err error) bool {
	return err != nil && (!sdk.IsWaiting(err) || sdk.ReasonOf(err) == "Blocked")
}
