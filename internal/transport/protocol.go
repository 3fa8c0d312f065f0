package transport

import "github.com/keelmq/keelmq/internal/model"

// Protocol translates between one connection's frames and its session. R is a decoded request, and O is an item of output.
//
// Run calls Open, then Decode and Handle in turn until one of them fails, and then Close, all on the connection's reader goroutine.
// For an Idler that is not always the same goroutine.
type Protocol[R, O any] interface {
	// Open does the handshake and the login. To succeed, it must call the connection's AwaitLeader, EndHandshake and OpenSession.
	Open() error
	// Decode waits for a request, and appends it to batch with those that have already arrived, up to MaxBatch.
	// It runs outside the broker's lock. Requests that it returns together with an error are still handled.
	Decode(batch []R) ([]R, error)
	// IsSend reports whether a request sends a message. Sends wait while the disk is behind.
	IsSend(*R) bool
	// Paused reports whether the next request must wait until Conn.Resume. It runs under the broker's lock.
	Paused(next *R) bool
	// Handle gives a request to the session. It runs under the broker's lock, and must not wait.
	Handle(R)
	// Close is called once reading has ended, even if Open failed. It may wait, and may queue last answers.
	Close(reason error)

	Encoder[O]
}

// Encoder is the half of a Protocol that produces output.
type Encoder[O any] interface {
	// Prepare turns a delivery into an item of output. It runs under the broker's lock, and must not call the session.
	// slow says that encoding the item may wait or take long, so that it must not be written inline.
	Prepare(model.Delivery) (item O, slow bool)
	// Encode writes items as frames. It runs outside the broker's lock, on one goroutine at a time, and must not keep the slice.
	// If afterWrite is not nil, it is called under the lock once the socket has taken the frames, unless the session has closed.
	Encode(out *FrameWriter, items []O) (afterWrite func(), err error)
}

// Explainer is a Protocol that can tell its client why the broker ends the session.
type Explainer interface {
	// ExplainEviction runs under the broker's lock, and must not call the session. It reports whether it has queued a last frame.
	ExplainEviction(reason error) bool
}
