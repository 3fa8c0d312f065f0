package version

import (
	"runtime/debug"
	"testing"
)

func TestVersionIsThatOfTheCodeThatWasBuilt(t *testing.T) {
	const program = "mod\texample.com/shop\tv7.0.0\t\n"
	for _, c := range []struct{ name, stamp, want string }{
		{"tag", "mod\t" + module + "\tv1.0.0\t\n", "v1.0.0"},
		{"changed tree", "mod\t" + module + "\tv1.0.0+dirty\t\n", "v1.0.0+dirty"},
		{"go run", "mod\t" + module + "\t(devel)\t\n", "devel"},
		{"embedded", program + "dep\t" + module + "\tv1.2.0\t\n", "v1.2.0"},
		{"embedded from a workspace", program + "dep\t" + module + "\t(devel)\t\n", "devel"},
		{"replaced by a directory", program + "dep\t" + module + "\tv1.2.0\n=>\t../keelmq\t(devel)\t\n", "devel"},
		{"replaced by a fork", program + "dep\t" + module + "\tv1.2.0\n=>\texample.com/fork\tv1.3.0\t\n", "devel"},
		{"replaced by a version", program + "dep\t" + module + "\tv1.2.0\n=>\t" + module + "\tv1.1.0\t\n", "v1.1.0"},
	} {
		info, err := debug.ParseBuildInfo(c.stamp)
		if err != nil {
			t.Fatal(err)
		}
		if got := of(info); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}
