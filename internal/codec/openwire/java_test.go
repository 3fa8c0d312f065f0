//go:build interop

package openwire

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"testing"
	"time"
)

// javaClassPath names Debian's jars for ActiveMQ's marshallers.
const javaClassPath = "/usr/share/java/activemq-client.jar:/usr/share/java/activemq-openwire-legacy.jar:" +
	"/usr/share/java/geronimo-jms_1.1_spec.jar:/usr/share/java/hawtbuf.jar:/usr/share/java/slf4j-api.jar"

// The golden frames cover six versions. This covers all twelve, in every layout.
func TestJavaReadsAndRewritesEveryVersion(t *testing.T) {
	var input []byte
	var formats []Format
	var sent [][]Command
	for version := int32(1); version <= MaxVersion; version++ {
		commands := slices.DeleteFunc(randomCommands(rand.New(rand.NewPCG(3, uint64(version))), version, 10),
			func(cmd Command) bool { return cmd.Type() == TypeWireFormatInfo })
		for _, f := range layouts(version) {
			if f.CacheSize > 0 {
				f.CacheSize = unstatedCacheSize
			}
			input = append(input, byte(version))
			input = must(binary.Append(input, binary.BigEndian, []bool{f.Tight, f.CacheSize > 0, f.StackTrace, f.NoSizePrefix}))
			input = append(binary.BigEndian.AppendUint32(input, uint32(len(commands))), encodeAll(f, commands...)...)
			formats, sent = append(formats, f), append(sent, commands)
		}
	}

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	java := exec.CommandContext(ctx, "java", "-cp", javaClassPath, "testdata/Echo.java")
	var stderr bytes.Buffer
	java.Stdin, java.Stderr = bytes.NewReader(input), &stderr
	output, err := java.Output()
	if err != nil {
		t.Fatalf("java: %v\n%s", err, &stderr)
	}
	for i, f := range formats {
		end := 4 + binary.BigEndian.Uint32(output)
		echo := output[4:end]
		output = output[end:]
		t.Run(fmt.Sprint(f), func(t *testing.T) {
			wantCommands(t, f, echo, must(decodeAll(f, bytes.NewReader(encodeAll(f, sent[i]...))))...)
		})
	}
}
