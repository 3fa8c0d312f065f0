// Package convert translates between AMQP's messages and the broker's, which are JMS messages.
//
// An AMQP message is stored as it was sent. FromAMQP gives it the header that selectors and policies read, and ToJMS makes its
// body when a client of another protocol takes it. AppendAMQP gives any message to an AMQP receiver. All three take time in
// proportion to the message, so call them outside the broker's lock.
package convert

import (
	"regexp"
	"strings"

	"github.com/keelmq/keelmq/internal/model"
)

// The JMS properties that stand for parts of an AMQP message, as ActiveMQ names them.
const (
	ContentTypeProperty     = "JMS_AMQP_ContentType"
	contentEncodingProperty = "JMS_AMQP_ContentEncoding"
	replyGroupProperty      = "JMS_AMQP_ReplyToGroupID"
	annotationPrefix        = model.AnnotationPrefix
	footerPrefix            = "JMS_AMQP_FT_"
	// nativeProperty marks a bytes message whose body is a whole AMQP message. ActiveMQ stores
	// AMQP messages so by default, and they are still so after "keelmq migrate".
	nativeProperty = "JMS_AMQP_NATIVE"
	// vendorPrefix starts all of these, and others by which ActiveMQ remembers an encoding.
	vendorPrefix = "JMS_AMQP_"
)

// plainContentTypeProperty is the content type of a message from STOMP or MQTT. ContentTypeProperty goes before it.
const plainContentTypeProperty = "content-type"

// The message annotations that have a meaning here.
const (
	bodyTypeAnnotation     = "x-opt-jms-msg-type"
	toKindAnnotation       = "x-opt-jms-dest"
	replyKindAnnotation    = "x-opt-jms-reply-to"
	deliveryTimeAnnotation = "x-opt-delivery-time"
	delayAnnotation        = "x-opt-delivery-delay"

	// brokerPrefix goes before the name of a property that the broker has set on an AMQP message.
	brokerPrefix     = "x-opt-"
	userAnnotation   = brokerPrefix + "JMSXUserID"
	originAnnotation = brokerPrefix + "originalDestination"
	// errorAnnotation says why a body is given as it is stored, and not converted.
	errorAnnotation = brokerPrefix + "conversion-error"
)

const delayProperty = "AMQ_SCHEDULED_DELAY"

// timetableProperties has the property that each annotation of a timetable becomes.
var timetableProperties = map[string]string{
	delayAnnotation: delayProperty, "x-opt-delivery-period": "AMQ_SCHEDULED_PERIOD",
	"x-opt-delivery-repeat": "AMQ_SCHEDULED_REPEAT", "x-opt-delivery-cron": "AMQ_SCHEDULED_CRON",
}

// staysBehind reports whether a sender's annotation is kept from receivers. A timetable would start again
// if the receiver sent the message on, and only the broker may say who sent a message.
func staysBehind(annotation string) bool {
	return annotation == userAnnotation || timetableProperties[annotation] != ""
}

const javaObjectType = "application/x-java-serialized-object"

// bodyTypes is indexed by the value of bodyTypeAnnotation.
var bodyTypes = [...]model.BodyKind{model.NoBody, model.ObjectBody, model.MapBody, model.BytesBody, model.StreamBody, model.TextBody}

// stompPrefix leaves out STOMP's temporary destinations, whose names mean something only on one STOMP connection.
var stompPrefix = regexp.MustCompile(`(^|,)\s*/(queue|topic)/`)

// ParseAddress reads an address such as "topic://prices?consumer.retroactive=true" or "/topic/prices". One without a prefix is of the given kind.
func ParseAddress(address string, kind model.DestinationKind) (d model.Destination, options string) {
	address, options, _ = strings.Cut(address, "?")
	if strings.Contains(address, "/queue/") || strings.Contains(address, "/topic/") {
		address = stompPrefix.ReplaceAllString(address, "$1$2://")
	}
	d = model.ParseDestination(address, kind)
	d.Name = strings.TrimSpace(d.Name)
	return d, options
}
