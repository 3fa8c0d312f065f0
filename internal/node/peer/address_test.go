package peer

import "testing"

func TestHostThatAListCannotHoldIsRefused(t *testing.T) {
	for _, host := range []string{"a,b", "a b", "a\nb", "a\u00a0b", "a\u200bb", "a\x00", "a\xff", "[fe80::1%a,b]"} {
		if address, err := ParseAddress(host + ":1"); err == nil {
			t.Errorf("%q became %q", host, address)
		}
	}
}
