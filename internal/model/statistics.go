package model

import "strings"

// The names of the requests for statistics start with these, or are DurableStatistics.
const (
	DestinationStatistics  = StatisticsPrefix + "Destination"
	BrokerStatistics       = StatisticsPrefix + "Broker"
	SubscriptionStatistics = StatisticsPrefix + "Subscription"
	// EndWithNull, as a suffix or a property, asks for an empty reply after the last.
	EndWithNull = DestinationStatistics + ".List.End.With.Null"
)

// StatisticsPattern returns the destinations that a request to DestinationStatistics names, and whether the name ends with EndWithNull.
func StatisticsPattern(request Destination) (pattern Destination, terminated bool) {
	name := strings.TrimPrefix(strings.TrimPrefix(request.Name, DestinationStatistics), ".")
	name, terminated = strings.CutSuffix(name, "."+EndWithNull)
	return Destination{Kind: request.Kind, Name: name}, terminated
}

// StatisticsSubjects returns patterns that cover all that the answer to a request tells of. It returns nil if the
// destination is not one of the requests for statistics.
func StatisticsSubjects(request Destination) []Destination {
	switch name := request.Name; {
	case !IsService(request):
	case strings.HasPrefix(name, DestinationStatistics):
		pattern, _ := StatisticsPattern(request)
		return []Destination{pattern}
	case name == DurableStatistics:
		return []Destination{EveryTopic}
	case strings.HasPrefix(name, BrokerStatistics):
		return []Destination{EveryQueue}
	case strings.HasPrefix(name, SubscriptionStatistics):
		return []Destination{EveryQueue, EveryTopic}
	}
	return nil
}
