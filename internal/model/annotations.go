package model

import (
	"strings"

	"github.com/keelmq/keelmq/internal/codec/primitive"
)

// AnnotationPrefix starts the name of a property that stands for one of AMQP's message annotations.
const AnnotationPrefix = "JMS_AMQP_MA_"

// MaxAnnotationBytes bounds the properties that a receiver sets on a message that it gives back.
const MaxAnnotationBytes = 4 << 10

// WithAnnotations returns m with a receiver's annotations, which are encoded properties. A message can be dead-lettered and replayed
// any number of times, and must still fit in a frame. So it gains no annotations once they would take twice MaxAnnotationBytes.
func WithAnnotations(m *Message, encoded []byte) *Message {
	set, _ := primitive.DecodeMap(encoded) // the broker has encoded them
	annotated := WithProperties(m, set)
	if len(annotated.Properties) <= max(2*MaxAnnotationBytes, len(m.Properties)) {
		return annotated
	}
	all, _ := primitive.DecodeMap(annotated.Properties)
	for name := range all {
		if !strings.HasPrefix(name, AnnotationPrefix) {
			delete(all, name)
		}
	}
	if only, _ := primitive.AppendMap(nil, all); len(only) > 2*MaxAnnotationBytes {
		return m
	}
	return annotated
}
