package session

// fewSteps is how many steps Repeat takes at once, however much the locked call has done already.
const fewSteps = 64

// Repeat is for a protocol's own long work, such as forgetting the deliveries of a closed subscription. It calls step until
// that reports false, over as many locked calls as it takes, and then calls done. The session is paused meanwhile.
// If the session has ended or is aborted, Repeat skips the remaining steps.
func (s *Session) Repeat(step func() (more bool), done func()) {
	if s.takeSteps(step) {
		done()
		return
	}
	s.conn.BeginWork()
	var goOn func()
	goOn = func() {
		if !s.takeSteps(step) {
			s.broker.Clock.Later(goOn)
			return
		}
		done()
		s.conn.EndWork()
	}
	s.broker.Clock.Later(goOn)
}

func (s *Session) takeSteps(step func() (more bool)) (finished bool) {
	for clock, taken := s.broker.Clock, 0; taken < fewSteps || clock.WorkLeft() > 0; taken++ {
		if s.Closed() || s.aborted || !step() {
			return true
		}
		clock.Spend(1)
	}
	return false
}
