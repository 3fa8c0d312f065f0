package queue

import (
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

// annotations has what receivers have said about the messages that they gave back, as encoded properties.
// Like a redelivery count, it lasts until its message leaves the queue or the term ends.
type annotations struct {
	byPosition map[model.Position][]byte
	// units is their memory, in multiples of memory.ReturnedBytes.
	units int
}

// annotationUnits includes the entry in the map.
func annotationUnits(bytes int) int { return bytes/memory.ReturnedBytes + 3 }

// CheckAnnotations refuses to annotate so many messages if that could take more than a small part of the pool.
func (s *Set) CheckAnnotations(messages, bytesEach int) error {
	if s.annotations.units+messages*annotationUnits(bytesEach) > s.maxReturnedEntries() {
		return model.Refuse(model.LimitReached, "the annotations of messages that were given back have used up their memory: consume those messages, or raise memory")
	}
	return nil
}

// Annotate sets properties on the later deliveries of a message, and on its dead letter. If they do not fit in
// model.MaxAnnotationBytes together with the earlier ones, they replace those.
func (e *Entry) Annotate(properties primitive.Map) {
	s := e.level.queue.set
	encoded, _ := primitive.With(s.annotations.byPosition[e.Position], properties) // values that were decoded can be encoded
	if len(encoded) > model.MaxAnnotationBytes {
		encoded, _ = primitive.With(nil, properties)
	}
	if s.forgetAnnotations(e.Position); s.annotations.byPosition == nil {
		s.annotations.byPosition = map[model.Position][]byte{}
	}
	s.annotations.byPosition[e.Position] = encoded
	s.countAnnotations(annotationUnits(len(encoded)))
}

// Annotated returns the entry's message with what Annotate has set.
func (e *Entry) Annotated(m *model.Message) *model.Message {
	if e.level == nil {
		return m
	}
	if encoded := e.level.queue.set.annotations.byPosition[e.Position]; encoded != nil {
		return model.WithAnnotations(m, encoded)
	}
	return m
}

func (s *Set) forgetAnnotations(p model.Position) {
	if encoded, ok := s.annotations.byPosition[p]; ok {
		delete(s.annotations.byPosition, p)
		s.countAnnotations(-annotationUnits(len(encoded)))
	}
}

func (s *Set) countAnnotations(units int) {
	if s.annotations.units += units; s.annotations.units == 0 {
		s.annotations.byPosition = nil
	}
	s.Memory.Unsettled.AddReturned(units)
}
