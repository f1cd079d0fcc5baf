package secret

import (
	"encoding/base64"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// minSeconds is the shortest life that the TokenRequest API grants.
const minSeconds = 600

// Token is a ServiceAccount token with the claims that renewal needs. They are
// read from the token, so the Secret needs no other record of them.
type Token struct {
	Value           string
	Issued, Expires time.Time
	AccountUID      string
}

// TokenID is equal for descriptions of one token, whichever part they ask for.
func TokenID(t abi.Token) string {
	t.Part = ""
	return string(object.Encode(t))
}

// ParseToken reads a JWT's claims without verifying them.
func ParseToken(value string) (Token, bool) {
	parts := strings.Split(value, ".")
	if len(parts) != 3 {
		return Token{}, false
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	claims := gjson.GetManyBytes(payload, "iat", "exp", `kubernetes\.io.serviceaccount.uid`)
	return Token{value, time.Unix(claims[0].Int(), 0), time.Unix(claims[1].Int(), 0), claims[2].Str}, err == nil && claims[1].Exists()
}

// RenewAt is when 80% of the token's life has passed or, if that is set and
// comes first, maxAge. It is zero for a token that lasts as long as it is wanted.
func (t Token) RenewAt(wanted abi.Token, maxAge time.Duration) time.Time {
	// The server's clock and ours differ a little.
	const slack = 30
	age := t.Expires.Sub(t.Issued) / 5 * 4
	switch {
	case maxAge > 0 && maxAge < age:
		return t.Issued.Add(maxAge)
	case wanted.NotAfter != 0 && t.Expires.Unix() >= wanted.NotAfter-slack:
		return time.Time{}
	}
	return t.Issued.Add(age)
}

// Lifetime is the number of seconds to ask for.
func Lifetime(wanted abi.Token, now time.Time) int64 {
	seconds := wanted.Seconds
	if wanted.NotAfter != 0 {
		seconds = min(seconds, wanted.NotAfter-now.Unix())
	}
	return max(seconds, minSeconds)
}

func (t Token) part(part abi.TokenPart) string {
	switch part {
	case abi.TokenIssued:
		return strconv.FormatInt(t.Issued.Unix(), 10)
	case abi.TokenExpires:
		return strconv.FormatInt(t.Expires.Unix(), 10)
	}
	return t.Value
}
