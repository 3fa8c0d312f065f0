package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// The probes of the bare machine.
const (
	smallSync = "write 4 KiB and `fdatasync`"
	batchSync = "write 32 KiB and `fdatasync`"
	largeSync = "write 1 MiB and `fdatasync`"
	roundTrip = "loopback round trip, 1 KiB out"

	meanKey = "mean_us"

	largeSyncBytes = 1 << 20
	probeFileBytes = 64 << 20
	probeTime      = time.Second

	// echoVariable makes this program the far end of the round trip, at the address that it holds.
	echoVariable = "BENCH_ECHO"
)

func (s *session) machine(ctx context.Context) error {
	s.results.Method = fmt.Sprintf("%s of %v", runCount(s.runs), probeTime)
	for range s.runs {
		for _, probe := range []struct {
			name      string
			syncBytes int
		}{{roundTrip, 0}, {smallSync, 4 << 10}, {batchSync, 32 << 10}, {largeSync, largeSyncBytes}} {
			f, err := s.inFarm(func(f *farm) (figures, error) {
				if probe.name == roundTrip {
					return probeLoopback(ctx, f)
				}
				return probeDisk(ctx, f, probe.syncBytes)
			})
			if err != nil {
				return fmt.Errorf("%s: %w", probe.name, err)
			}
			s.record(probe.name, bareMachine, f)
		}
	}
	return nil
}

// probeDisk overwrites a file that is already on disk, so that a sync has no metadata to write.
func probeDisk(ctx context.Context, f *farm, size int) (result figures, err error) {
	file, err := os.Create(filepath.Join(f.dir, "probe"))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	block := make([]byte, size)
	rand.Read(block)
	// The cache may size its pages by the writes that made them, so the file is filled as it will be overwritten.
	for range probeFileBytes / size {
		if _, err := file.Write(block); err != nil {
			return nil, err
		}
	}
	if err := file.Sync(); err != nil {
		return nil, err
	}
	var offset int64
	return repeat(ctx, func() error {
		if _, err := file.WriteAt(block, offset); err != nil {
			return err
		}
		offset = (offset + int64(size)) % probeFileBytes
		return syscall.Fdatasync(int(file.Fd()))
	})
}

// probeLoopback talks to another process, as a client does.
func probeLoopback(ctx context.Context, f *farm) (result figures, err error) {
	addresses, err := f.freeAddresses(1)
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if err := f.start(exec.Command(self), echoVariable+"="+addresses[0]); err != nil {
		return nil, err
	}
	var conn net.Conn
	if err := retry(ctx, func(ctx context.Context) (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", addresses[0])
		return err
	}); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	if err := conn.SetDeadline(time.Now().Add(probeTime + patience)); err != nil {
		return nil, err
	}
	body := make([]byte, bodyBytes)
	return repeat(ctx, func() error {
		_, err := conn.Write(body)
		if err == nil {
			_, err = conn.Read(body[:1])
		}
		return err
	})
}

// serveEcho answers each body on one connection with a byte.
func serveEcho(address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	conn, err := listener.Accept()
	for body := make([]byte, bodyBytes); err == nil; {
		if _, err = io.ReadFull(conn, body); err == nil {
			_, err = conn.Write(body[:1])
		}
	}
	return err
}

func repeat(ctx context.Context, step func() error) (figures, error) {
	var micros []float64
	var total time.Duration
	for total <= probeTime {
		began := time.Now()
		if err := errors.Join(step(), ctx.Err()); err != nil {
			return nil, err
		}
		took := time.Since(began)
		micros, total = append(micros, took.Seconds()*1e6), total+took
	}
	slices.Sort(micros)
	return figures{meanKey: total.Seconds() * 1e6 / float64(len(micros)), p50Key: micros[len(micros)/2], p99Key: micros[len(micros)*99/100]}, nil
}
