package keelmq

import "time"

// An endpoint is one broker's address, with the options of connections to it.
type endpoint struct {
	address        string
	tls            bool
	verifyHostName bool
	connectTimeout time.Duration
	writeTimeout   time.Duration
	inactivity     time.Duration
	initialDelay   time.Duration
	noDelay        bool
	keepAlive      bool
	socketBuffer   int
	linger         int
	version        int
	tight          bool
	maxFrameBytes  int
}

func (e *endpoint) String() string {
	if e.tls {
		return "ssl://" + e.address
	}
	return "tcp://" + e.address
}

func defaultEndpoint() endpoint {
	return endpoint{
		verifyHostName: true,
		connectTimeout: 10 * time.Second,
		writeTimeout:   time.Minute,
		inactivity:     30 * time.Second,
		initialDelay:   500 * time.Millisecond,
		noDelay:        true,
		keepAlive:      true,
		linger:         -1,
		version:        12,
		maxFrameBytes:  128 << 20,
	}
}
