package admin

import (
	"strings"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/model"
)

// clientName is a destination that a request puts messages in, read as a client would read the same text. It has one
// member, or several if it is a composite. Requests about a destination that exists take its name literally instead,
// so that they can reach any name, and never reach another.
type clientName struct {
	// kind is that of the members without a prefix.
	kind    model.DestinationKind
	members []member
}

type member struct {
	model.Destination
	prefixed bool
}

// parseName drops the spaces around each member, and the options after its "?". It refuses a name that Java could not
// read, with the given code.
func parseName(code model.Code, text string, kind model.DestinationKind) (clientName, error) {
	name := clientName{kind: kind}
	if len(text) > model.MaxHeaderBytes {
		return name, model.Refuse(code, "a destination is %d bytes long, and the limit is %d", len(text), model.MaxHeaderBytes)
	}
	if err := model.CheckReadable(code, model.Destination{Kind: kind, Name: text}); err != nil {
		return name, err
	}
	for part := range strings.SplitSeq(model.RespellSTOMP(text), ",") {
		if strings.TrimSpace(part) == "" {
			continue
		}
		part, _, _ = strings.Cut(part, "?")
		part = model.TrimName(part)
		d := model.ParseDestination(part, kind)
		m := member{model.Destination{Kind: d.Kind, Name: model.TrimName(d.Name)}, d.Name != part}
		if m.Name == "" {
			return name, model.Refuse(code, "the destination %.200q, or one of its members, has no name", text)
		}
		name.members = append(name.members, m)
	}
	return name, nil
}

// literalName reads the name of one destination that need not be created, with a prefix in either spelling. Without one it is a queue.
func literalName(text string) model.Destination {
	return model.ParseDestination(model.RespellSTOMP(text), model.Queue)
}

// target reads the name in the path of a request that may create a destination. Bytes that are not UTF-8 stay as they are,
// so that the name is refused: they are more likely a mistake in the caller's encoding than a wish for such a name.
func (r *request) target(kind model.DestinationKind) (clientName, error) {
	name, err := parseName(model.DestinationInvalid, r.Request.PathValue("name"), kind)
	if err != nil || len(name.members) > 1 {
		return name, err
	}
	switch d := name.members[0]; {
	case d.IsQueue() && kind == model.Topic:
		return name, invalid("%.200s is a queue: use /api/v1/queues/", d.Destination)
	case !d.IsQueue() && kind == model.Queue:
		return name, invalid("%.200s is a topic: use /api/v1/topics/", d.Destination)
	}
	return name, nil
}

// resolve returns the destination, which is zero if the name is. It must be called under the broker's lock.
func (n clientName) resolve(b *broker.Broker) model.Destination {
	switch len(n.members) {
	case 0:
		return model.Destination{}
	case 1:
		return n.members[0].resolve(b)
	}
	texts := make([]string, len(n.members))
	for i, m := range n.members {
		if d := m.resolve(b); m.prefixed || d.Kind != n.kind {
			texts[i] = d.String()
		} else {
			texts[i] = d.Name
		}
	}
	return model.Destination{Kind: n.kind, Name: strings.Join(texts, ",")}
}

// resolve decides whether a name without a prefix is a temporary destination's. As in Java's createQueue, a name that
// starts with "ID:" is, even if that destination has gone. A late reply must not create a queue that nobody reads.
func (m member) resolve(b *broker.Broker) model.Destination {
	if m.prefixed || b.Routes.Lookup(m.Destination) != nil {
		return m.Destination
	}
	temporary := model.Destination{Kind: model.TempTopic, Name: m.Name}
	if m.IsQueue() {
		temporary.Kind = model.TempQueue
	}
	if strings.HasPrefix(m.Name, "ID:") || b.Routes.Lookup(temporary) != nil {
		return temporary
	}
	return m.Destination
}
