package amqp

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	wire "github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/convert"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/model/selector"
)

// specOf reads what a receiving link asks for, outside the broker's lock. It removes the filters that do not apply from the source.
// For a null source, the spec has only the key of a subscription. For a dynamic one, its destination has no name yet.
func specOf(a *wire.Attach) (*model.ConsumerSpec, error) {
	spec, s := &model.ConsumerSpec{Credited: true}, a.Source
	if s == nil {
		spec.Subscription, spec.Global = a.Name, slices.Contains(a.Desired, "global")
		if spec.Global || slices.Contains(a.Desired, "shared") {
			spec.Subscription, _, _ = strings.Cut(a.Name, "|")
		}
		return spec, nil
	}
	var options string
	if spec.Destination.Kind = kindOf(s); !s.Dynamic {
		if s.Address == "" {
			return nil, wire.InvalidField.Errorf("the source has no address, and is not dynamic")
		}
		spec.Destination, options = convert.ParseAddress(s.Address, kindOf(s))
		if err := model.CheckReadable(model.DestinationInvalid, spec.Destination); err != nil {
			return nil, err
		}
	}
	spec.Browser = spec.Destination.IsQueue() && s.DistributionMode == "copy"
	if spec.Destination.Kind == model.Topic && !s.Dynamic {
		if err := nameSubscription(spec, a); err != nil {
			return nil, err
		}
	}
	if err := applyOptions(spec, options); err != nil {
		return nil, wire.InvalidField.Errorf("the options of the address %.200q: %v", s.Address, err)
	}
	return spec, applyFilters(spec, s)
}

// nameSubscription makes a topic's subscription durable or shared, if the source says so.
func nameSubscription(spec *model.ConsumerSpec, a *wire.Attach) error {
	durable := a.Source.Durable > 0
	switch shared := slices.Contains(a.Source.Capabilities, "shared"); {
	case shared:
		// Links in one container need different names, so Qpid JMS adds a suffix after a bar.
		spec.Subscription, _, _ = strings.Cut(a.Name, "|")
		spec.Sharing, spec.Global = model.SharedVolatile, slices.Contains(a.Source.Capabilities, "global")
		if durable {
			spec.Sharing = model.SharedDurable
		}
	case durable:
		spec.Subscription = a.Name
	default:
		return nil
	}
	if spec.Subscription == "" {
		return wire.InvalidField.Errorf("the link's name names the subscription, and is empty")
	}
	return nil
}

func isDurable(spec *model.ConsumerSpec) bool {
	return spec.Subscription != "" && spec.Sharing != model.SharedVolatile
}

// applyOptions reads ActiveMQ's destination options, such as consumer.exclusive=true.
func applyOptions(spec *model.ConsumerSpec, query string) error {
	options, err := url.ParseQuery(query)
	for name := range options {
		option, ours := strings.CutPrefix(name, "consumer.")
		if ours && err == nil {
			if err = applyOption(spec, option, options.Get(name)); err != nil {
				err = fmt.Errorf("%.100s: %w", name, err)
			}
		}
	}
	return err
}

func applyOption(spec *model.ConsumerSpec, name, value string) (err error) {
	switch name {
	case "exclusive":
		spec.Exclusive, err = strconv.ParseBool(value)
	case "retroactive":
		spec.Retroactive, err = strconv.ParseBool(value)
	case "noLocal":
		spec.NoLocal, err = strconv.ParseBool(value)
	case "priority":
		spec.Priority, err = strconv.Atoi(value)
		spec.Priority = min(max(spec.Priority, math.MinInt8), math.MaxInt8)
	case "maximumPendingMessageLimit":
		spec.MaxPending, err = strconv.Atoi(value)
		spec.MaxPending = max(spec.MaxPending, 0)
	case "selector":
		err = setSelector(spec, value)
	case "prefetchSize", "dispatchAsync": // the link's credit decides the first, and every dispatch is asynchronous
	default:
		err = errUnknownOption
	}
	return err
}

var errUnknownOption = errors.New("the options are exclusive, retroactive, noLocal, priority, maximumPendingMessageLimit and selector")

func setSelector(spec *model.ConsumerSpec, text string) (err error) {
	if strings.TrimSpace(text) != "" {
		spec.Selector, err = selector.Parse(text)
	}
	return err
}

// applyFilters leaves in the source only the filters that take effect, since the answer must list just those.
func applyFilters(spec *model.ConsumerSpec, s *wire.Terminus) error {
	var applied []wire.Filter
	hasSelector := false
	for _, filter := range s.Filters {
		switch kind, value := filter.Value.Described(); {
		case kind == wire.SelectorFilter && (hasSelector || !value.Kind().IsText()):
			return wire.InvalidField.Errorf("a source may have one selector, which is a string")
		case kind == wire.SelectorFilter:
			if err := setSelector(spec, string(value.Bytes())); err != nil {
				return wire.InvalidField.Errorf("%v", err)
			}
			hasSelector = true
		case kind == wire.NoLocalFilter && !spec.Destination.IsQueue():
			spec.NoLocal = true
		default:
			continue
		}
		applied = append(applied, filter)
	}
	s.Filters = applied
	return nil
}

// sourceOf describes a durable subscription to a link that has looked it up.
func sourceOf(spec *model.ConsumerSpec) *wire.Terminus {
	s := &wire.Terminus{
		Kind: wire.Source, Address: spec.Destination.String(), Durable: 2, ExpiryPolicy: "never",
		DistributionMode: "copy", Capabilities: []string{"topic"},
	}
	if spec.Sharing != model.Unshared {
		s.Capabilities = append(s.Capabilities, "shared")
	}
	if spec.Global {
		s.Capabilities = append(s.Capabilities, "global")
	}
	if spec.Selector != nil {
		text := wire.AppendString(wire.AppendDescriptor(nil, wire.SelectorFilter), spec.Selector.String())
		s.Filters = append(s.Filters, wire.Filter{Key: "jms-selector", Value: text})
	}
	if spec.NoLocal {
		empty := wire.BeginFields(nil, wire.NoLocalFilter)
		s.Filters = append(s.Filters, wire.Filter{Key: "no-local", Value: empty.EndFields()})
	}
	return s
}
