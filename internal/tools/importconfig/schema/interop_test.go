//go:build interop

package schema

import (
	"archive/zip"
	"encoding/xml"
	"io/fs"
	"strings"
	"testing"

	"github.com/magiconair/properties"
)

func readFromJar(t *testing.T, name string) []byte {
	t.Helper()
	jar, err := zip.OpenReader("/usr/share/java/activemq-spring.jar")
	if err != nil {
		t.Fatalf("%v: apt-get install activemq", err)
	}
	defer jar.Close()
	data, err := fs.ReadFile(jar, name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestEveryNameInActiveMQsSchemaHasAClass(t *testing.T) {
	type named struct {
		Name string `xml:"name,attr"`
	}
	var xsd struct {
		Elements []struct {
			named
			Attributes []named `xml:"complexType>attribute"`
			Nested     []named `xml:"complexType>choice>choice>element"`
		} `xml:"element"`
	}
	if err := xml.Unmarshal(readFromJar(t, "activemq.xsd"), &xsd); err != nil {
		t.Fatal(err)
	}
	var attributes, nested int
	for _, e := range xsd.Elements {
		attributes, nested = attributes+len(e.Attributes), nested+len(e.Nested)
		switch For(e.Name, "").Class {
		case Unknown:
			t.Errorf("<%s> has no class", e.Name)
		case Changes, Guards: // it is left out whole
		default:
			for _, a := range append(e.Attributes, e.Nested...) {
				if a.Name != "id" && For(e.Name, a.Name).Class == Unknown {
					t.Errorf("%s in <%s> has no class", a.Name, e.Name)
				}
			}
		}
	}
	t.Logf("%d elements, %d attributes and %d nested properties", len(xsd.Elements), attributes, nested)
	if len(xsd.Elements) < 100 || attributes < 1000 || nested < 100 {
		t.Error("too little of the schema was read")
	}
}

func TestEachOfActiveMQsClassesStandsForItsElement(t *testing.T) {
	text := readFromJar(t, "META-INF/services/org/apache/xbean/spring/http/activemq.apache.org/schema/core")
	checked := 0
	for element, class := range properties.MustLoadString(string(text)).Map() {
		if !strings.Contains(element, ".") {
			checked++
			if kind, _ := ElementOf(class); kind != element {
				t.Errorf("%s is not read as <%s>", class, element)
			}
		}
	}
	if checked < 100 {
		t.Errorf("only %d classes were found", checked)
	}
}
