//go:build !race

package server

import (
	"github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/testkit/amqptest"
)

var amqpCosts = []cost{
	{name: "an AMQP connection with a session", count: 300, create: func(c *costClient, _ int) { c.dialAMQP() }},
	{name: "an AMQP link that sends", count: 500, create: onOneAMQPPeer(func(c *costClient, _ int) {
		_, err := c.amqp.Sender("orders")
		must(c.t, err)
		_, err = amqptest.Await[*amqp.Flow](c.amqp, nil)
		must(c.t, err)
	})},
	{name: "an AMQP link that receives", count: 500, create: onOneAMQPPeer(func(c *costClient, _ int) {
		_, err := c.amqp.Receiver("orders")
		must(c.t, err)
	})},
	{name: "an unsettled message in AMQP", count: 10_000, store: (*costClient).fillOrders, create: onOneAMQPPeer(func(c *costClient, i int) {
		if i == 0 {
			receiver, err := c.amqp.Receiver("orders")
			must(c.t, err)
			must(c.t, receiver.Grant(1<<20))
		}
		_, err := c.amqp.Receive()
		must(c.t, err)
	})},
}

func (c *costClient) dialAMQP() *amqptest.Peer {
	p, err := amqptest.Open(c.socket(c.server.AMQPAddr()), amqptest.Options{})
	must(c.t, err)
	return p
}

func onOneAMQPPeer(create func(*costClient, int)) func(*costClient, int) {
	return func(c *costClient, i int) {
		if i == 0 {
			c.amqp = c.dialAMQP()
		}
		create(c, i)
	}
}
