package model

import "strings"

// This file is what KeelMQ and "keelmq migrate" agree on, beyond MigrationFormat.

// MigrationConnectionPrefix starts the ids of a migration's connections. On such a connection, a consumer that
// names a client id reads that client's durable subscription: see ConsumerSpec.SubscriptionOf.
const MigrationConnectionPrefix = "ID:keelmq-migrate-"

var (
	// MigrationService is the service topic that takes a migration's requests.
	MigrationService = Destination{Kind: Topic, Name: "KeelMQ.Migrate"}
	// ParkedSchedules is the queue in which a scheduled message waits for its move. The message cannot fall due there, and
	// a transaction can take it. No client may send to this queue, since a migration trusts where its messages say they go.
	ParkedSchedules = Destination{Kind: Queue, Name: "KeelMQ.Migrate.Schedules"}
)

// MigrationAction is the property of a request to MigrationService that holds one of the actions below.
const MigrationAction = "action"

// The actions. The other properties of a request and the fields of a reply are named as in the HTTP API.
const (
	// Hello gets one reply, which an earlier release does not send.
	Hello = "hello"
	// ListSubscriptions gets a reply for each durable subscription, or only for the one that clientId and name give.
	ListSubscriptions = "list-subscriptions"
	// CreateSubscription takes clientId, name, topic, selector, noLocal and user.
	CreateSubscription = "create-subscription"
	// RemoveEmptySubscription takes clientId and name. It gets a reply if the subscription is gone.
	RemoveEmptySubscription = "remove-empty-subscription"
	// ListSchedules gets a reply for each scheduled message, with id, due, destination and repeats.
	ListSchedules = "list-schedules"
	// ParkSchedule moves to ParkedSchedules the messages with the job id in id that are due between from and to.
	ParkSchedule = "park-schedule"
)

// A migrated message for a topic goes only to the durable subscription that these properties name. The broker removes them.
const (
	ForClientProperty       = "keelmqClientId"
	ForSubscriptionProperty = "keelmqSubscription"
)

// DueProperty is when a parked or migrated scheduled message is next due. The broker removes it when it schedules the message.
const DueProperty = "keelmqDue"

// These properties of a parked message hold the headers that parking replaced.
const (
	ParkedDestinationProperty  = "keelmqDestination"
	ParkedExpirationProperty   = "keelmqExpiration"
	ParkedPersistentProperty   = "keelmqPersistent"
	ParkedRedeliveriesProperty = "keelmqRedeliveries"
)

// ScheduleBatchPrefix starts the global id of a migration's branch whose messages go to the schedule.
const ScheduleBatchPrefix = "keelmq-schedule-"

// MigratesSchedules reports whether the transaction's messages go to the schedule. The id may be nil.
func (id *TxID) MigratesSchedules() bool {
	return id.Migrates() && strings.HasPrefix(id.XID.Global, ScheduleBatchPrefix)
}
