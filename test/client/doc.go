// Package client tests the Go client from outside, against real brokers.
//
// Plain "go test" runs each test on the keelmq binary. With "-tags interop" it runs on ActiveMQ as well,
// and exchanges messages with the Java client and Spring; "-run /activemq" picks one broker.
package client
