//go:build interop && linux

package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	_ "github.com/keelmq/keelmq/server" // so that a change to the broker is not hidden by go test's cache
)

// toolsVariable names the directory with the broker and the Java client. It is set inside the namespaces only.
const toolsVariable = "KEELMQ_CLUSTER_TEST_TOOLS"

func tool(name string) string { return filepath.Join(os.Getenv(toolsVariable), name) }

func TestMain(m *testing.M) {
	start := isolate
	if os.Getenv(toolsVariable) != "" {
		start = func() error {
			// The namespaces' names then end with this process.
			if err := errors.Join(os.MkdirAll("/run/netns", 0o755), syscall.Mount("netns", "/run/netns", "tmpfs", 0, "")); err != nil {
				return err
			}
			if err := run("ip", "link", "set", "lo", "up"); err != nil {
				return err
			}
			os.Exit(m.Run())
			return nil
		}
	}
	if err := start(); err != nil {
		fmt.Fprintln(os.Stderr, "test/cluster:", err)
		os.Exit(1)
	}
}

// isolate builds the tools, and runs this test binary again in namespaces of its own.
func isolate() (err error) {
	for _, program := range []string{"java", "javac", "ip", "nft", "strace"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%w: install default-jdk-headless, libactivemq-java, iproute2, nftables and strace", err)
		}
	}
	tools, err := os.MkdirTemp("", "keelmq-cluster-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(tools)) }()
	if err := errors.Join(buildBroker(filepath.Join(tools, "keelmq")), run("javac", "-cp", classPath(), "-d", tools, "testdata/Client.java")); err != nil {
		return err
	}
	runtime.LockOSThread() // Pdeathsig follows the thread
	self := exec.Command(os.Args[0], os.Args[1:]...)
	self.Env, self.Stdout, self.Stderr = append(os.Environ(), toolsVariable+"="+tools), os.Stdout, os.Stderr
	self.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	if err := self.Start(); err != nil {
		return fmt.Errorf("%w: network namespaces need root", err)
	}
	return self.Wait()
}

func buildBroker(output string, flags ...string) error {
	return run("env", append(append([]string{"CGO_ENABLED=0", "go", "build", "-o", output}, flags...), "../../cmd/keelmq")...)
}

func classPath() string {
	var jars []string
	for name := range strings.FieldsSeq("activemq-client geronimo-jms_1.1_spec geronimo-j2ee-management-1.1-spec geronimo-jta-1.2-spec hawtbuf slf4j-api slf4j-nop") {
		jars = append(jars, "/usr/share/java/"+name+".jar")
	}
	return strings.Join(jars, ":")
}

func run(program string, args ...string) error {
	if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, output)
	}
	return nil
}

// child is a command that does not outlive this process.
func child(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	// In the test's process group, a stopped child would get SIGHUP when the shell that started the test exits.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	return cmd
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// patience is far more than anything should take. How long things do take is for the benchmarks.
const patience = 90 * time.Second

// eventually waits until why returns "".
func eventually(t testing.TB, why func() string) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		reason := why()
		if reason == "" {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %s, %s", patience, reason)
		}
	}
}

func unless(done bool, format string, args ...any) string {
	if done {
		return ""
	}
	return fmt.Sprintf(format, args...)
}
