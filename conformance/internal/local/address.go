package local

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/tenon/tenon/conformance/internal/kube"
)

// reservations keeps the sockets from the garbage collector, which would close them.
var reservations sync.Map

// FreeAddress returns a loopback address that stays free for TCP while its server
// restarts. The port is below the range that the kernel hands out, and a UDP socket
// of the same number keeps every other caller, in any process, away from it.
func FreeAddress() (string, error) {
	var err error
	for range 100 {
		address := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), uint16(12000+rand.IntN(20000)))
		var reservation *net.UDPConn
		if reservation, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(address)); err != nil {
			continue
		}
		reservations.Store(address, reservation)
		if err = tryBind(address); err == nil {
			return address.String(), nil
		}
	}
	return "", fmt.Errorf("no free port on 127.0.0.1: %w", err)
}

// tryBind reports whether a server could listen on address. It holds back the start of
// any child, which would keep a copy of the socket until it has loaded its program.
func tryBind(address netip.AddrPort) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer func() { _ = syscall.Close(socket) }()
	return syscall.Bind(socket, &syscall.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())})
}

// listen waits for an address of FreeAddress, since a child that is
// just starting may hold a copy of the listener that was there before.
func listen(address string) (listener net.Listener, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	err = kube.Poll(ctx, func() (err error) {
		listener, err = net.Listen("tcp", address)
		return err
	})
	return listener, err
}
