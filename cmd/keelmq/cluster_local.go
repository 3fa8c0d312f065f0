package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

// The ports of a local cluster's first node. Each further node has ports that are localPortStep higher.
const (
	localOpenWirePort = 61616
	localSTOMPPort    = 61613
	localPeerPort     = 61617
	localHTTPPort     = 8161
	localPortStep     = 10

	localPeerAddress = "127.0.0.1:61617"
	// localRestartDelay leaves time to see a cluster carry on without a node that was killed.
	localRestartDelay = 5 * time.Second
	localStopTimeout  = time.Minute
)

func newLocalCommand() *cobra.Command {
	var data string
	var offset int
	cmd := &cobra.Command{
		Use:   "local",
		Short: "Run three nodes on this machine, to try a cluster",
		Long: `Run three nodes on this machine, each a process of its own, until SIGINT, SIGTERM or SIGHUP.

Kill one to see the others carry on. It is started again after 5 seconds.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			signal.Ignore(syscall.SIGPIPE) // dying of a closed log would leave the nodes running
			return runLocalCluster(cmd.Context(), data, offset, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	cmd.Flags().StringVar(&data, "data", "./keelmq-cluster", "the `directory` that holds the three data directories")
	cmd.Flags().IntVar(&offset, "port-offset", 0, "a number to add to every port")
	return cmd
}

func runLocalCluster(ctx context.Context, data string, offset int, out, log io.Writer) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	names := []string{"a", "b", "c"}
	address := func(node, port int) string { return fmt.Sprintf("127.0.0.1:%d", port+offset+node*localPortStep) }
	var list, urls []string
	for i, name := range names {
		list, urls = append(list, name+"="+address(i, localPeerPort)), append(urls, "tcp://"+address(i, localOpenWirePort))
	}
	fmt.Fprintf(out, "Clients: failover:(%s)\nStatus:  keelmq cluster status --cluster %s\n", strings.Join(urls, ","), strings.Join(list, ","))

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var nodes sync.WaitGroup
	var logging sync.Mutex
	failures := make([]error, len(names))
	for i, name := range names {
		node := localNode{program: program, say: func(line string) {
			logging.Lock()
			defer logging.Unlock()
			fmt.Fprintf(log, "%s | %s\n", name, line)
		}, args: []string{
			"serve", "--node", name, "--cluster", strings.Join(list, ","), "--data", filepath.Join(data, name),
			"--openwire", address(i, localOpenWirePort), "--stomp", address(i, localSTOMPPort), "--http", address(i, localHTTPPort),
		}}
		nodes.Go(func() {
			if err := node.keepRunning(ctx); err != nil {
				failures[i] = fmt.Errorf("node %s failed, as its log says above: %w", name, err)
				stop(err)
			}
		})
	}
	nodes.Wait()
	return errors.Join(failures...)
}

type localNode struct {
	program string
	args    []string
	say     func(line string)
}

// keepRunning starts the node again whenever it was killed or stopped. It returns when ctx ends or the node fails.
func (n localNode) keepRunning(ctx context.Context) error {
	for {
		err := n.run(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.Exited()) {
			return err
		}
		n.say(fmt.Sprintf("it has ended, and starts again in %s", localRestartDelay))
		select {
		case <-time.After(localRestartDelay):
		case <-ctx.Done():
			return nil
		}
	}
}

func (n localNode) run(ctx context.Context) error {
	process := exec.CommandContext(ctx, n.program, n.args...)
	// Drop the KEELMQ_ variables. They are meant for one broker, and would make the three nodes clash.
	process.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "KEELMQ_") })
	process.Cancel, process.WaitDelay = func() error { return process.Process.Signal(os.Interrupt) }, localStopTimeout
	output, err := process.StderrPipe()
	if err != nil {
		return err
	}
	if err := process.Start(); err != nil {
		return err
	}
	n.say(fmt.Sprintf("started as process %d", process.Process.Pid))
	for lines := bufio.NewReader(output); err == nil; {
		var line string
		if line, err = lines.ReadString('\n'); line != "" {
			n.say(strings.TrimSuffix(line, "\n"))
		}
	}
	return process.Wait()
}
