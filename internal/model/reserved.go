package model

import "strings"

// ActiveMQ reserves some names for the broker itself. The broker publishes on advisory topics,
// and takes a message to a service destination as a request.
const (
	AdvisoryPrefix   = "ActiveMQ.Advisory."
	StatisticsPrefix = "ActiveMQ.Statistics."
	// DurableStatistics is the service topic that lists the durable subscriptions,
	// and then sends an empty reply. ActiveMQ has no such service.
	DurableStatistics = StatisticsPrefix + "Durable"
)

// SchedulerManagement is the service topic that browses and removes scheduled messages.
var SchedulerManagement = Destination{Kind: Topic, Name: "ActiveMQ.Scheduler.Management"}

// These values of AMQ_SCHEDULER_ACTION are about the messages that wait in the schedule for a
// redelivery. ActiveMQ has no such actions.
const (
	// ListRedeliveries sends a reply for each message, with the queue or the durable subscription that it is for.
	ListRedeliveries = "LIST_REDELIVERIES"
	// ReleaseRedeliveries puts the messages back in their queues at once. The property "queue" is a pattern
	// that picks the queues, and "topic" one that picks durable subscriptions.
	ReleaseRedeliveries = "RELEASE_REDELIVERIES"
)

// IsService reports whether a message to d is a request to the broker.
func IsService(d Destination) bool {
	return d == SchedulerManagement || d == MigrationService || d == ParkedSchedules ||
		!d.IsTemporary() && strings.HasPrefix(d.Name, StatisticsPrefix) && !strings.Contains(d.Name, ",")
}

// AdvisoryTopic returns the advisory topic about a subject, such as "Connection".
func AdvisoryTopic(subject string) Destination {
	return Destination{Kind: Topic, Name: AdvisoryPrefix + subject}
}

// IsAdvisory reports whether d is an advisory topic.
func IsAdvisory(d Destination) bool {
	return d.Kind == Topic && strings.HasPrefix(d.Name, AdvisoryPrefix)
}

// IsAboutTemporaries reports whether d is one of the two advisory topics that announce
// temporary destinations. Every Java connection subscribes to both.
func IsAboutTemporaries(d Destination) bool {
	return d.Kind == Topic && (d.Name == AdvisoryPrefix+"TempQueue" || d.Name == AdvisoryPrefix+"TempTopic")
}
