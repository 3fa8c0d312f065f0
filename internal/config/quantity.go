package config

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Size is a number of bytes. As in ActiveMQ, every unit is a power of 1024.
type Size int64

var sizeText = regexp.MustCompile(`(?i)^(\d{1,20}(?:\.\d{1,20})?|\.\d{1,20})[\s\pZ]*(?:([kmgtp])i?)?(?:b|bytes?)?$`)

func (s *Size) UnmarshalText(text []byte) error {
	m := sizeText.FindStringSubmatch(string(text))
	if m == nil {
		return fmt.Errorf("%s is not a size: write one like 512MiB, 20 gb or 1.5G", quote(string(text)))
	}
	if m[2] == "" && strings.Contains(m[1], ".") {
		return fmt.Errorf("%s needs a unit, such as MiB or GiB", quote(string(text)))
	}
	unit := int64(1)
	if m[2] != "" {
		unit <<= 10 * (1 + strings.Index("kmgtp", strings.ToLower(m[2])))
	}
	bytes, ok := scale(m[1], unit)
	if !ok {
		return fmt.Errorf("%s is too large", quote(string(text)))
	}
	*s = Size(bytes)
	return nil
}

func (s Size) String() string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for s != 0 && s%1024 == 0 && len(units) > 1 {
		s, units = s/1024, units[1:]
	}
	return fmt.Sprintf("%d%s", int64(s), units[0])
}

// scale multiplies a decimal number by a unit. It rounds up, so that a small value never becomes zero, which often
// means no limit.
func scale(number string, unit int64) (int64, bool) {
	r, _ := new(big.Rat).SetString(number)
	r.Mul(r, new(big.Rat).SetInt64(unit))
	n := new(big.Int).Quo(r.Num(), r.Denom())
	if !r.IsInt() {
		n.Add(n, big.NewInt(1))
	}
	return n.Int64(), n.IsInt64()
}

// Duration is a length of time.
type Duration time.Duration

var (
	durationPart  = regexp.MustCompile(`^(\d{1,20}(?:\.\d{1,20})?|\.\d{1,20})[\s\pZ]*([a-zA-Z]*)[\s\pZ]*`)
	durationUnits = map[time.Duration]string{
		time.Millisecond:   "ms msec msecs millis millisecond milliseconds",
		time.Second:        "s sec secs second seconds",
		time.Minute:        "m min mins minute minutes",
		time.Hour:          "h hr hrs hour hours",
		24 * time.Hour:     "d day days",
		7 * 24 * time.Hour: "w week weeks",
	}
)

func durationUnit(name string) time.Duration {
	for unit, names := range durationUnits {
		// A capital M may well mean months.
		if name != "M" && strings.Contains(" "+names+" ", " "+strings.ToLower(name)+" ") {
			return unit
		}
	}
	return 0
}

func (d *Duration) UnmarshalText(text []byte) error {
	whole, total := string(text), int64(0)
	for rest := whole; rest != "" && whole != "0"; {
		m := durationPart.FindStringSubmatch(rest)
		if m != nil && m[1] == whole {
			return fmt.Errorf("%s could be milliseconds or seconds: add a unit, as in %[2]sms or %[2]ss", quote(whole), whole)
		}
		if m == nil || durationUnit(m[2]) == 0 {
			return fmt.Errorf("%s is not a duration: write one like 500ms, 30s, 5 min, 1h30m or 7d", quote(whole))
		}
		part, ok := scale(m[1], int64(durationUnit(m[2])))
		if !ok || part > math.MaxInt64-total {
			return fmt.Errorf("%s is too long", quote(whole))
		}
		total, rest = total+part, rest[len(m[0]):]
	}
	*d = Duration(total)
	return nil
}

func (d Duration) String() string { return time.Duration(d).String() }

// Count is a whole number that is not negative.
type Count int64

var countText = regexp.MustCompile(`^(\d+|[1-9]\d{0,2}([,_ ]\d{3})+)$`)

func (c *Count) UnmarshalText(text []byte) error {
	if !countText.Match(text) {
		return fmt.Errorf("%s is not a whole number of 0 or more", quote(string(text)))
	}
	// Half the range leaves room to add to a limit.
	n, err := strconv.ParseInt(separators.Replace(strings.ReplaceAll(string(text), ",", "")), 10, strconv.IntSize-1)
	if err != nil {
		return fmt.Errorf("%s is too large", quote(string(text)))
	}
	*c = Count(n)
	return nil
}
