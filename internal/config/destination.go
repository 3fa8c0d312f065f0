package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/model"
)

// Pattern is the name of a destination, perhaps with wildcards.
type Pattern string

func (p *Pattern) UnmarshalText(text []byte) error {
	return p.set([]byte(model.RespellSTOMP(string(text))))
}

// set is UnmarshalText for a name that has had its prefix taken off, and so may start with "/queue/".
func (p *Pattern) set(text []byte) error {
	var checked Name
	if err := checked.UnmarshalText(text); err != nil {
		return err
	}
	name := string(checked)
	if _, bare, ok := strings.Cut(name, "://"); ok && model.ParseDestination(name, model.Queue).Name != name {
		return fmt.Errorf("give the name alone, as in %s: the key says whether it is a queue or a topic", quote(bare))
	}
	if bare, _, ok := strings.Cut(name, "?"); ok {
		return fmt.Errorf("no client can use the name %s, since clients take what follows ? for options: write %s", quote(name), quote(bare))
	}
	if model.TrimName(name) != name {
		return fmt.Errorf("no client can use the name %s, since clients drop the spaces around a name", quote(name))
	}
	if strings.Contains(name, ",") {
		return fmt.Errorf("%s names several destinations: give each an entry of its own", quote(name))
	}
	segments := strings.Split(name, ".")
	for i, segment := range segments {
		if len(segment) > 1 && strings.ContainsAny(segment, "*>") {
			return fmt.Errorf(`in %s, a wildcard must stand alone between dots, as in "orders.*" or "orders.>"`, quote(name))
		}
		if segment == ">" && i < len(segments)-1 {
			return fmt.Errorf("in %s, > must come last, since it stands for all the rest", quote(name))
		}
	}
	*p = Pattern(name)
	return nil
}

// either returns the destination of an entry that must have exactly one of the keys queue and topic.
func either(queue, topic Pattern) (model.Destination, error) {
	switch {
	case queue != "" && topic != "":
		return model.Destination{}, errors.New("an entry has a queue or a topic, not both: start the next entry with a dash")
	case queue != "":
		return model.Destination{Kind: model.Queue, Name: string(queue)}, nil
	case topic != "":
		return model.Destination{Kind: model.Topic, Name: string(topic)}, nil
	}
	return model.Destination{}, errors.New(`the entry needs a queue or a topic, such as queue: "orders.>"`)
}

// compareSpecificity orders two patterns that match the same name. At the first segment where they differ, a word
// is more specific than "*". Both "*" and the pattern's end are more specific than ">".
func compareSpecificity(a, b string) int { return slices.Compare(ranks(a), ranks(b)) }

func ranks(pattern string) (ranks []int) {
	for segment := range strings.SplitSeq(pattern, ".") {
		switch segment {
		case ">":
			ranks = append(ranks, 0)
		case "*":
			ranks = append(ranks, 1)
		default:
			ranks = append(ranks, 2)
		}
	}
	return append(ranks, 2)
}

// VirtualTopic is a model.VirtualTopic.
type VirtualTopic struct {
	Topic         Pattern `key:"topic"`
	QueuePrefix   Pattern `key:"queue-prefix"`
	SelectorAware Bool    `key:"selector-aware"`
}

func (v *VirtualTopic) check() error {
	if v.Topic == "" {
		return errors.New(`the entry needs a topic, such as topic: "VirtualTopic.>"`)
	}
	if prefix := v.forBroker().QueuePrefix; !model.IsPattern(prefix) || strings.Contains(prefix, ">") {
		return fmt.Errorf(`the queue-prefix %s needs a * for the consumer's name, and no >, as in "Consumer.*."`, quote(prefix))
	}
	return nil
}

func (v *VirtualTopic) forBroker() model.VirtualTopic {
	prefix := strings.TrimSuffix(string(cmp.Or(v.QueuePrefix, "Consumer.*")), ".")
	return model.VirtualTopic{Topics: string(v.Topic), QueuePrefix: prefix + ".", SelectorAware: bool(v.SelectorAware)}
}
