package server

import (
	"errors"
	"net"
	"strconv"
	"sync"
	"syscall"
)

// reserve binds an address without listening, which package net cannot do. That shows whether the port is
// available, and turns port 0 into a free port, while clients are still refused.
func reserve(address *net.TCPAddr) (bound *net.TCPAddr, release func() error, err error) {
	family, socketAddress := socketAddressOf(address)
	fd, err := syscall.Socket(family, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(fd)
	release = sync.OnceValue(func() error { return syscall.Close(fd) })
	// As net.Listen does, allow the bind while connections of an earlier run are in TIME_WAIT.
	if err = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err == nil {
		err = syscall.Bind(fd, socketAddress)
	}
	if err == nil {
		socketAddress, err = syscall.Getsockname(fd)
	}
	if err != nil {
		return nil, nil, errors.Join(err, release())
	}
	bound = new(*address)
	switch a := socketAddress.(type) {
	case *syscall.SockaddrInet4:
		bound.IP, bound.Port = a.Addr[:], a.Port
	case *syscall.SockaddrInet6:
		bound.Port = a.Port
	}
	return bound, release, nil
}

func socketAddressOf(address *net.TCPAddr) (family int, _ syscall.Sockaddr) {
	if ip := address.IP.To4(); ip != nil {
		return syscall.AF_INET, &syscall.SockaddrInet4{Addr: [4]byte(ip), Port: address.Port}
	}
	// Use IPv4 even for [::], because net.Listen falls back to IPv4 on a machine without IPv6.
	if address.IP == nil || address.IP.IsUnspecified() {
		return syscall.AF_INET, &syscall.SockaddrInet4{Port: address.Port}
	}
	zone, _ := strconv.Atoi(address.Zone) // a zone that is neither a number nor a name fails the bind
	if named, err := net.InterfaceByName(address.Zone); err == nil {
		zone = named.Index
	}
	return syscall.AF_INET6, &syscall.SockaddrInet6{Addr: [16]byte(address.IP), Port: address.Port, ZoneId: uint32(zone)}
}
