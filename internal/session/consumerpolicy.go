package session

import "github.com/keelmq/keelmq/internal/model"

// PrefetchFor returns the prefetch that the destination's policy gives to a consumer that asks for so many messages.
func (s *Session) PrefetchFor(spec *model.ConsumerSpec, asked int) int {
	var space [1]model.Destination
	members, err := model.AppendMembers(space[:0], spec.Destination)
	if err != nil || len(members) == 0 {
		return asked // OpenReceiver refuses the destination
	}
	return s.broker.Routes.PolicyOf(members[0]).Consumers.PrefetchFor(spec, asked)
}

// FollowPolicy has later changes of policy resize the window, as PrefetchFor would for that request. SetPrefetch ends that.
func (r *Receiver) FollowPolicy(askedPrefetch int) { r.consumer.FollowPolicy(askedPrefetch) }

// Spec is what the receiver was opened with. The caller must not change it.
func (r *Receiver) Spec() *model.ConsumerSpec { return &r.consumer.Spec }

// OnAbort sets the function that tells the client why the broker has closed a receiver that was slow or has lost its right. The function must not wait.
// If the reason ends the connection, the session is evicted afterwards. A session without such a function is always evicted.
func (s *Session) OnAbort(tell func(*model.AbortedError)) { s.onAbort = tell }

func (p peer) Aborted(reason *model.AbortedError) {
	tell := p.session.onAbort
	if tell != nil {
		tell(reason)
	}
	if tell == nil || reason.EndsConnection {
		p.Evict(reason)
	}
}

func (p peer) HeldUp() bool { return p.session.conn.WaitingBytes > 0 || p.session.Paused() }
