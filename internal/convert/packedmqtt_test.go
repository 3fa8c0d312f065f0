package convert

import (
	"bytes"
	"testing"

	"github.com/keelmq/keelmq/internal/codec/mqtt"
	"github.com/keelmq/keelmq/internal/model"
)

func TestOnlyWhatAPublisherCouldSendIsUnpackedAsMQTTProperties(t *testing.T) {
	var none mqtt.Properties
	for properties, valid := range map[string]bool{
		string(none.WithUser("a", "b")): true, string(none.WithUser("a", "\n")): false, string(none.WithNumber(mqtt.TopicAlias, 1)): false, "\x26\xff": false,
	} {
		packed := Pack(&model.Message{Header: model.Header{MQTTProperties: properties, Properties: model.PublishProperties(1)}})
		if got := Unpack(packed, 1<<20).MQTTProperties; valid && got != properties || !valid && got != "" {
			t.Errorf("%q has become %q", properties, got)
		}
		if left := WithoutPackedMQTT(packed.Properties); !bytes.Equal(left, model.PublishProperties(1)) {
			t.Errorf("ActiveMQ gets the properties %q", left)
		}
	}
}
