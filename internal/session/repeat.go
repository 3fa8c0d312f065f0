package session

// Repeat is for a protocol's own long work, such as forgetting the deliveries of a closed subscription. It calls step until
// that reports false, over as many locked calls as it takes, and then calls done. The session is paused meanwhile.
// If the session has ended or is aborted, Repeat skips the remaining steps.
func (s *Session) Repeat(step func() (more bool), done func()) {
	finished, waits := false, false
	s.broker.Clock.Repeat(func() bool { return !s.Closed() && !s.aborted && step() }, 0, func() {
		done()
		if finished = true; waits {
			s.conn.EndWork()
		}
	})
	if waits = !finished; waits {
		s.conn.BeginWork()
	}
}
