//go:build interop

package importconfig

import "testing"

func TestTheInstalledStockFileImportsAndStarts(t *testing.T) {
	_, result := load(t, "/etc/activemq/instances-available/main/activemq.xml", Options{})
	expectText(t, result.Summary, "Imported activemq.xml: 3 harmless left out")
}
