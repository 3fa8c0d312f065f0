package stomp_test

import (
	"encoding/json"
	"encoding/xml"
	"strings"
	"testing"
)

func TestUsersTextStaysTextInAnAdvisory(t *testing.T) {
	const topic, clientID = "/topic/ActiveMQ.Advisory.Connection", `"},</clientId>&` + "\x01\xe9"
	b := start(t)
	asJSON, asXML := b.connect().subscribe(topic), b.connect().subscribe(topic, "transformation", "jms-advisory-xml")
	b.connect("client-id", clientID)
	type info struct {
		ClientID string `json:"clientId" xml:"clientId"`
	}
	var fromJSON struct{ ConnectionInfo info }
	var fromXML info
	// The watchers' own connections are announced first.
	for range 3 {
		check(json.Unmarshal(asJSON.next().Body, &fromJSON))
		check(xml.Unmarshal(asXML.next().Body, &fromXML))
	}
	if want := strings.ToValidUTF8(clientID, "\uFFFD"); fromJSON.ConnectionInfo.ClientID != want || fromXML.ClientID != strings.ReplaceAll(want, "\x01", "\uFFFD") {
		t.Errorf("the client id is %q in JSON and %q in XML", fromJSON.ConnectionInfo.ClientID, fromXML.ClientID)
	}
}
