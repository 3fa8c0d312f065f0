package stomp_test

import "testing"

func TestNameLosesItsSpacesAndOptions(t *testing.T) {
	c := start(t).connect().subscribe(orders)
	for _, name := range []string{orders + "?x=1", "orders?x=%", "/queue/ orders ", "queue:// orders", "other,,queue:// orders?x=1"} {
		c.send(name, name)
		c.gets(name, "destination", orders)
	}
}

func TestReplyToWithoutAPrefixStaysAProperty(t *testing.T) {
	b := start(t)
	ctx, goClient := b.goClient()
	b.connect().call("SEND", "", "destination", orders, "reply-to", "plain")
	if m := receive(ctx, goClient); m.ReplyTo.String() != "" || m.Properties["reply-to"] != "plain" {
		t.Errorf("got %+v", m)
	}
}

func TestRefusalNamesTheCompositeAndTheTransactionAsTheClientWould(t *testing.T) {
	b := start(t)
	c := b.connect()
	c.call("BEGIN", "", "transaction", "t")
	c.post("SEND", "", "destination", "/queue/a,/queue/b", "transaction", "t", "priority", "high")
	c.expectError("whole number")
	c.post("COMMIT", "", "transaction", "t")
	c.expectError(`transaction "t" was rolled back`)
	b.expectLog("destination=queue://a,queue://b ")
}
