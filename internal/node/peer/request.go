package peer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Request asks a node for its status or, if it leads, for a change.
type Request struct {
	Op Op `json:"op"`
	// Seat is the node concerned. Remove and Transfer need only its name.
	Seat Seat `json:"seat"`
	// Cluster, if set, keeps a node of any other from acting on it.
	Cluster ID `json:"cluster,omitzero"`
	// Disk is what ReportDisk reports.
	Disk Disk `json:"disk,omitzero"`
}

// Op is what a Request asks for.
type Op string

// The operations.
const (
	// Describe is the only one that any node answers.
	Describe Op = "describe"
	// Survey is Describe for the leader only, which knows every member's progress.
	Survey Op = "survey"
	// Add makes a new node a learner.
	Add Op = "add"
	// Replace is Add for a node that takes the name or address of a member which is out of touch.
	Replace Op = "replace"
	// Join is a new node's own plea, granted if it stands in for a member or is on the leader's list.
	Join   Op = "join"
	Remove Op = "remove"
	// Transfer moves leadership to the named voter or, with no name, to the best placed.
	Transfer Op = "transfer"
	// ReportDisk tells the leader how full the disk of the member in Seat is.
	ReportDisk Op = "disk"
)

type reply struct {
	verdict
	Status Status `json:"status"`
}

// Ask puts a request to one node. The status is that node's, also if it refuses.
func Ask(ctx context.Context, credentials Credentials, address string, request Request) (Status, error) {
	c, err := dial(ctx, credentials, address, hello{Purpose: forRequest})
	if err != nil {
		return Status{}, err
	}
	defer c.close()
	var r reply
	if err = c.writeJSON(request); err == nil {
		err = c.readJSON(&r)
	}
	if err != nil {
		return Status{}, fmt.Errorf("%s did not answer: %w", address, err)
	}
	return r.Status, r.err()
}

// Ask puts a request to another node, with this node's credentials.
func (t *Transport) Ask(ctx context.Context, address string, request Request) (Status, error) {
	return Ask(ctx, t.cfg.Credentials, address, request)
}

const askRetryDelay = 100 * time.Millisecond

// AskLeader finds the leader through any one node, and puts a request to it. It
// waits through elections and refusals that may pass until ctx ends, and then
// returns the last refusal with the last status that it got.
func AskLeader(ctx context.Context, credentials Credentials, address string, request Request) (Status, error) {
	var last Status
	var lastErr error
	known := []string{address}
	for attempt := 0; ; attempt++ {
		status, err := Ask(ctx, credentials, address, request)
		if request.Cluster == 0 {
			request.Cluster = status.Cluster
		} else if status.Cluster != request.Cluster {
			// What answers at a member's address may be a stranger by now, and is as good as down.
			status, err = Status{}, errors.New("it is not a member")
		}
		code := CodeOf(err)
		if code != NotReady && code != NotLeader && (err == nil || code != "" || lastErr == nil) {
			return status, err
		}
		if code != "" {
			last, lastErr = status, err
		}
		for _, m := range status.Members {
			if m.Address != "" && m.ID != status.ID && !slices.Contains(known, m.Address) {
				known = append(known, m.Address)
			}
		}
		leader, led := status.Member(status.Leader)
		switch {
		case code == NotReady:
		case led && leader.ID != status.ID:
			address = leader.Address
			if attempt == 0 {
				continue
			}
		default:
			address = known[attempt%len(known)]
		}
		select {
		case <-time.After(askRetryDelay):
		case <-ctx.Done():
			return last, lastErr
		}
	}
}

func (t *Transport) serveRequest(c *conn) {
	var request Request
	if c.readJSON(&request) != nil {
		return
	}
	if self := t.Self(); request.Cluster != 0 && request.Cluster != self.Cluster {
		c.finish(reply{verdict: verdictOf(Errorf(Mismatch, "node %q is not in cluster %s", self.Name, request.Cluster))})
		return
	}
	status, err := t.cfg.Answer(c.ctx, request)
	c.finish(reply{verdictOf(err), status})
}
