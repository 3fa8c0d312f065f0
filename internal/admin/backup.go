package admin

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/broker/operator"
)

// backupStallTimeout is how long the client of a backup may read nothing. The backup as a whole has no time limit.
const backupStallTimeout = time.Minute

func (s *Server) backupRoute() route {
	var running sync.Mutex
	return v1Route("POST /backup", "", func(w http.ResponseWriter, r *request) error {
		r.changes = false
		if err := do(r, (*operator.Operator).MayBackUp); err != nil {
			return err
		}
		if !running.TryLock() {
			return refuse(http.StatusConflict, "conflict", "another backup is being taken: wait for it to end")
		}
		defer running.Unlock()
		r.audit()
		// The backup needs no cancellation. Its checkpoint stays valid if the term ends, and the next write fails if the client has gone.
		out := &backupWriter{response: w}
		err := s.node.Backup(context.WithoutCancel(r.Context()), out)
		if err != nil && !out.began {
			return unavailable("%v", err)
		} else if err != nil {
			s.logger.Warn("a backup was not completed", "user", r.User, "address", r.RemoteAddr, "error", err)
			// The stream already contains the error. Break the response too, so that a client that does not parse the stream, such as curl, notices.
			_ = http.NewResponseController(w).Flush() // the client may be what failed
			panic(http.ErrAbortHandler)
		}
		return nil
	})
}

type backupWriter struct {
	response http.ResponseWriter
	began    bool
}

func (w *backupWriter) Write(p []byte) (int, error) {
	if !w.began {
		w.began = true
		w.response.Header().Set("Content-Type", "application/octet-stream")
	}
	if err := http.NewResponseController(w.response).SetWriteDeadline(time.Now().Add(backupStallTimeout)); err != nil {
		return 0, err
	}
	return w.response.Write(p)
}
