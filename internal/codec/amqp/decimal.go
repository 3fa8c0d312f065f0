package amqp

import (
	"math"
	"math/big"
	"strconv"
)

// decimalToFloat reads a decimal of 4, 8 or 16 bytes, in the binary integer encoding of IEEE 754.
func decimalToFloat(b []byte) float64 {
	exponentBits, bias, digits := 8, 101, 7
	switch len(b) {
	case 8:
		exponentBits, bias, digits = 10, 398, 16
	case 16:
		exponentBits, bias, digits = 14, 6176, 34
	}
	sign := 1 - 2*int(b[0]>>7)
	switch b[0] & 0x7c {
	case 0x7c:
		return math.NaN()
	case 0x78:
		return math.Inf(sign)
	}
	// After the sign, the bits 11 move the exponent two places down, and put the bits 100 before the coefficient.
	large, coefficientBits := b[0]&0x60 == 0x60, 8*len(b)-1-exponentBits
	if large {
		coefficientBits -= 2
	}
	high, coefficient := new(big.Int).SetBytes(b), new(big.Int)
	high.DivMod(high, new(big.Int).Lsh(big.NewInt(1), uint(coefficientBits)), coefficient)
	if large {
		coefficient.SetBit(coefficient, coefficientBits+2, 1)
	}
	text := coefficient.String()
	if len(text) > digits { // the standard reads such a coefficient as zero
		text = "0"
	}
	exponent := int(high.Int64())&(1<<exponentBits-1) - bias
	f, _ := strconv.ParseFloat(text+"e"+strconv.Itoa(exponent), 64) // too large a number gives infinity
	return math.Copysign(f, float64(sign))
}
