package memory

import "math"

// Unsettled counts the messages that are dispatched and not yet acknowledged, and what is remembered about them.
//
// They have a small share of their own, and borrow the pool's free room. They never borrow all of it, so a
// consumer that does not acknowledge cannot keep new clients out.
type Unsettled struct {
	// Limit is in messages.
	Limit      int
	pool       *Pool
	shareBytes int
	messages   int
	// returned counts the messages that have come back to their queues. They share this memory, so that they cannot keep new clients out either.
	returned int
	// protocolBytes is what the protocols keep, beyond DeliveryBytes for each message.
	protocolBytes int
	// lowestAllowance is the lowest Allowance that has held a consumer back since the last call of Eased, or zero.
	lowestAllowance int
}

// ScarceUnsettled is what a consumer may hold while memory for unsettled messages is short.
const ScarceUnsettled = 100

// Add counts more messages, or fewer if n is negative.
func (u *Unsettled) Add(n int) { u.messages += n }

// AddReturned counts more messages that have come back and wait in their queues, or fewer if n is negative.
func (u *Unsettled) AddReturned(n int) { u.returned += n }

// Used is in messages.
func (u *Unsettled) Used() int { return u.messages }

func (u *Unsettled) bytes() int {
	return u.messages*DeliveryBytes + u.returned*ReturnedBytes + u.protocolBytes
}
func (u *Unsettled) borrowedBytes() int { return max(u.bytes()-u.shareBytes, 0) }

// Allowance is how many unsettled messages one consumer may hold now. It is never zero, so every consumer keeps moving.
func (u *Unsettled) Allowance() int {
	if bytes := u.bytes(); bytes >= u.shareBytes/2 {
		switch free := max(u.pool.lendableBytes()-u.pool.lentToOutput(), 0); {
		case bytes >= u.shareBytes+free/8*7:
			return 1
		case bytes >= u.shareBytes/2+free/4*3:
			return ScarceUnsettled
		}
	}
	if u.messages >= u.Limit {
		return ScarceUnsettled
	}
	return math.MaxInt
}

// HoldsBack reports whether a consumer that holds so many messages must wait for more.
func (u *Unsettled) HoldsBack(held int) bool {
	allowance := u.Allowance()
	if held < allowance {
		return false
	}
	if u.lowestAllowance == 0 || allowance < u.lowestAllowance {
		u.lowestAllowance = allowance
	}
	return true
}

// Eased reports whether a consumer that was held back may now hold more. The caller must then resume the consumers.
func (u *Unsettled) Eased() bool {
	if u.lowestAllowance == 0 || u.Allowance() <= u.lowestAllowance {
		return false
	}
	u.lowestAllowance = 0
	return true
}
