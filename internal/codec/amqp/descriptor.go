package amqp

import (
	"fmt"
	"math"
)

// Descriptor says what a described value is. A descriptor that was sent as a symbol has its number here too.
type Descriptor uint64

// The descriptors.
const (
	NoDescriptor      Descriptor = 0
	UnknownDescriptor Descriptor = math.MaxUint64

	OpenFrame        Descriptor = 0x10
	BeginFrame       Descriptor = 0x11
	AttachFrame      Descriptor = 0x12
	FlowFrame        Descriptor = 0x13
	TransferFrame    Descriptor = 0x14
	DispositionFrame Descriptor = 0x15
	DetachFrame      Descriptor = 0x16
	EndFrame         Descriptor = 0x17
	CloseFrame       Descriptor = 0x18
	errorType        Descriptor = 0x1d

	Received           Descriptor = 0x23
	Accepted           Descriptor = 0x24
	Rejected           Descriptor = 0x25
	Released           Descriptor = 0x26
	Modified           Descriptor = 0x27
	Source             Descriptor = 0x28
	Target             Descriptor = 0x29
	DeleteOnClose      Descriptor = 0x2b
	Coordinator        Descriptor = 0x30
	Declare            Descriptor = 0x31
	Discharge          Descriptor = 0x32
	Declared           Descriptor = 0x33
	transactionalState Descriptor = 0x34

	saslMechanisms Descriptor = 0x40
	saslInit       Descriptor = 0x41
	saslChallenge  Descriptor = 0x42
	saslResponse   Descriptor = 0x43
	saslOutcome    Descriptor = 0x44

	HeaderSection                Descriptor = 0x70
	DeliveryAnnotationsSection   Descriptor = 0x71
	MessageAnnotationsSection    Descriptor = 0x72
	PropertiesSection            Descriptor = 0x73
	ApplicationPropertiesSection Descriptor = 0x74
	DataSection                  Descriptor = 0x75
	SequenceSection              Descriptor = 0x76
	ValueSection                 Descriptor = 0x77
	FooterSection                Descriptor = 0x78

	NoLocalFilter  Descriptor = 0x468c_0000_0003
	SelectorFilter Descriptor = 0x468c_0000_0004
)

var descriptorsBySymbol = map[string]Descriptor{
	"amqp:open:list": OpenFrame, "amqp:begin:list": BeginFrame, "amqp:attach:list": AttachFrame, "amqp:flow:list": FlowFrame,
	"amqp:transfer:list": TransferFrame, "amqp:disposition:list": DispositionFrame, "amqp:detach:list": DetachFrame,
	"amqp:end:list": EndFrame, "amqp:close:list": CloseFrame, "amqp:error:list": errorType,
	"amqp:received:list": Received, "amqp:accepted:list": Accepted, "amqp:rejected:list": Rejected,
	"amqp:released:list": Released, "amqp:modified:list": Modified,
	"amqp:source:list": Source, "amqp:target:list": Target, "amqp:delete-on-close:list": DeleteOnClose, "amqp:coordinator:list": Coordinator,
	"amqp:declare:list": Declare, "amqp:discharge:list": Discharge, "amqp:declared:list": Declared, "amqp:transactional-state:list": transactionalState,
	"amqp:sasl-mechanisms:list": saslMechanisms, "amqp:sasl-init:list": saslInit, "amqp:sasl-challenge:list": saslChallenge,
	"amqp:sasl-response:list": saslResponse, "amqp:sasl-outcome:list": saslOutcome,
	"amqp:header:list": HeaderSection, "amqp:delivery-annotations:map": DeliveryAnnotationsSection,
	"amqp:message-annotations:map": MessageAnnotationsSection, "amqp:properties:list": PropertiesSection,
	"amqp:application-properties:map": ApplicationPropertiesSection, "amqp:data:binary": DataSection,
	"amqp:amqp-sequence:list": SequenceSection, "amqp:amqp-value:*": ValueSection, "amqp:footer:map": FooterSection,
	"apache.org:no-local-filter:list": NoLocalFilter, "apache.org:selector-filter:string": SelectorFilter,
}

func descriptorOf(v Value) Descriptor {
	if v.Kind() == KindUlong && v.Uint() != 0 {
		return Descriptor(v.Uint())
	}
	if d, known := descriptorsBySymbol[string(v.Bytes())]; known && v.Kind() == KindSymbol {
		return d
	}
	return UnknownDescriptor
}

func (d Descriptor) String() string {
	for symbol, known := range descriptorsBySymbol {
		if known == d {
			return symbol
		}
	}
	switch d {
	case NoDescriptor:
		return "a value without a descriptor"
	case UnknownDescriptor:
		return "an unknown descriptor"
	}
	return fmt.Sprintf("the descriptor 0x%x", uint64(d))
}
