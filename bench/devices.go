package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/crypto/bcrypt"
)

// A deviceCase is one broker for a fleet. A secure one has TLS, and one user with a password.
type deviceCase struct {
	name   string
	nodes  int
	secure bool
}

var deviceCases = []deviceCase{{"One node", 1, false}, {"Three nodes", 3, false}, {"Three nodes, TLS and a password", 3, true}}

const (
	mostDevices = 100_000
	// sparedFiles is the open files that a broker keeps from its clients, and a few for the publishers.
	sparedFiles = 2300

	devicesKey, memoryKey, eachKey, peakKey = "devices", "memory_mib", "kib_each", "peak_rss_mib"
	backKey, electionsKey, lateElectionsKey = "all_back_s", "elections", "elections_after_first_login"
)

// memoryMiB is the setting that holds a fleet: the share for clients is 39% of it.
// A leader takes up to 24 MiB of that share for its followers, which needs 64 MiB of the setting.
func (c deviceCase) memoryMiB(devices int) int {
	eachKiB, replicationMiB := 32, 0
	if c.secure {
		eachKiB = 64
	}
	if c.nodes > 1 {
		replicationMiB = 64
	}
	return max(devices*eachKiB>>10+replicationMiB, 512)
}

func (s *session) devices(ctx context.Context) error {
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return err
	}
	allowed := int(min(files.Cur, 1<<30))
	count := min(s.fleetSize, allowed-min(sparedFiles, allowed/4+100))
	s.results.Method = fmt.Sprintf("One run with %s clients, under a limit of %s open files", number(float64(count)), number(float64(allowed)))
	for _, c := range deviceCases {
		result, err := s.inFarm(func(f *farm) (figures, error) { return s.runDevices(ctx, f, c, count) })
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		s.record(c.name, keelMQ, result)
	}
	return nil
}

func (p *report) devices(r *results) {
	p.paragraph("## Connected MQTT clients, each with a persistent session and a subscription of its own")
	rows := [][]string{{
		"Broker", "Clients", "Resident KiB for each", "Target", "Peak MiB / `memory`", "Target",
		"All back after the leader is killed, s", "Target", "Elections; after the first login",
	}}
	for _, c := range deviceCases {
		figure := func(key string) float64 { return r.median(c.name, keelMQ, key) }
		verdict := func(t target, value, unit float64) string { _, text := t.judge(value, unit); return text }
		each, back := atMost(16), atMost(60)
		if c.secure {
			each = target{}
		}
		if c.nodes == 1 {
			back = target{}
		}
		rows = append(rows, []string{
			c.name, number(figure(devicesKey)), number(figure(eachKey)), verdict(each, figure(eachKey), 1),
			number(figure(peakKey)) + " / " + number(figure(memoryKey)), verdict(atMost(1), figure(peakKey), figure(memoryKey)),
			number(figure(backKey)), verdict(back, figure(backKey), 1), number(figure(electionsKey)) + "; " + number(figure(lateElectionsKey)),
		})
	}
	p.table(rows)
}

// A deviceBroker is the nodes that serve a fleet.
type deviceBroker struct {
	*fleet
	farm *farm
	http []string
}

func (s *session) runDevices(ctx context.Context, f *farm, c deviceCase, count int) (figures, error) {
	b, err := s.launchForDevices(f, c, count)
	if err != nil {
		return nil, err
	}
	leader, _, err := b.leader(ctx)
	if err != nil {
		return nil, err
	}
	time.Sleep(2 * time.Second) // until the broker has given back the memory of its start
	before, _, err := residentKiB(f.pids()[leader])
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer b.running.Wait()
	defer cancel()
	began := time.Now()
	b.start(ctx)
	if err := b.await(ctx, "clients have connected", &b.logins, int64(count)); err != nil {
		return nil, err
	}
	result := figures{devicesKey: float64(count), memoryKey: float64(c.memoryMiB(count)), "connected_s": time.Since(began).Seconds()}
	if err := b.commandEach(ctx, b.addresses[leader]); err != nil {
		return nil, err
	}
	time.Sleep(time.Second) // for the acknowledgements
	after, peak, err := residentKiB(f.pids()[leader])
	result[eachKey], result[peakKey] = (after-before)/float64(count), peak/1024
	if err == nil && b.logins.Load() > int64(count) {
		err = fmt.Errorf("%d clients lost their connections before any node was killed", b.logins.Load()-int64(count))
	}
	if err != nil || c.nodes == 1 {
		return result, err
	}
	return result, b.failOver(ctx, result)
}

// failOver kills the leader, waits until every device is back and has got a message, and adds the figures to result.
func (b *deviceBroker) failOver(ctx context.Context, result figures) error {
	leader, firstTerm, err := b.leader(ctx)
	if err != nil {
		return err
	}
	logins, killed := b.logins.Load(), time.Now()
	if err := b.farm.processes[leader].Process.Kill(); err != nil {
		return err
	}
	b.http[leader] = ""
	if err := b.await(ctx, "logins have been made", &b.logins, logins+1); err != nil {
		return err
	}
	_, servingTerm, err := b.leader(ctx)
	if err = errors.Join(err, b.await(ctx, "logins have been made", &b.logins, logins+int64(b.size))); err != nil {
		return err
	}
	result[backKey] = time.Since(killed).Seconds()
	if leader, _, err = b.leader(ctx); err == nil {
		err = b.commandEach(ctx, b.addresses[leader])
	}
	if err != nil {
		return err
	}
	_, lastTerm, err := b.leader(ctx)
	_, peak, peakErr := residentKiB(b.farm.pids()[leader])
	result[electionsKey], result[lateElectionsKey] = float64(lastTerm-firstTerm), float64(lastTerm-servingTerm)
	if result[peakKey] = max(result[peakKey], peak/1024); b.lostSessions.Load() > 0 {
		err = fmt.Errorf("%d clients came back and found no session", b.lostSessions.Load())
	}
	return errors.Join(err, peakErr)
}

func (s *session) launchForDevices(f *farm, c deviceCase, count int) (*deviceBroker, error) {
	addresses, err := f.freeAddresses(3 * c.nodes)
	if err != nil {
		return nil, err
	}
	b := &deviceBroker{fleet: &fleet{size: count, addresses: addresses[:c.nodes]}, farm: f, http: addresses[c.nodes : 2*c.nodes]}
	settings := fmt.Sprintf("openwire: off\nstomp: off\nmemory: %d MiB\n", c.memoryMiB(count))
	if c.secure {
		security, err := b.secure()
		if settings += security; err != nil {
			return nil, err
		}
	}
	var members []string
	for i, peer := range addresses[2*c.nodes:] {
		members = append(members, nodeName(i)+"="+peer)
	}
	err = os.WriteFile(filepath.Join(f.dir, "keelmq.yaml"), []byte(settings), 0o600)
	for i := range c.nodes {
		args := []string{"serve", "--config", "keelmq.yaml", "--data", nodeName(i), "--mqtt", b.addresses[i], "--http", b.http[i]}
		if c.nodes > 1 {
			args = append(args, "--node", nodeName(i), "--cluster", strings.Join(members, ","))
		}
		err = errors.Join(err, f.start(exec.Command(s.keelmq, args...)))
	}
	return b, err
}

// secure makes a certificate and a user for the fleet, and returns the broker's settings for them.
func (b *deviceBroker) secure() (settings string, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", err
	}
	template := &x509.Certificate{NotAfter: time.Now().AddDate(1, 0, 0), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyBytes, keyErr := x509.MarshalPKCS8PrivateKey(key)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyBytes})...)
	b.tls, b.user, b.password = &tls.Config{ServerName: "127.0.0.1", RootCAs: x509.NewCertPool()}, "device", rand.Text()
	b.tls.RootCAs.AppendCertsFromPEM(text)
	hash, hashErr := bcrypt.GenerateFromPassword([]byte(b.password), bcrypt.DefaultCost)
	settings = fmt.Sprintf("tls: {cert: tls.pem, key: tls.pem, except: http}\nusers: [{name: %s, password-hash: %q, groups: [all]}]\n", b.user, hash) +
		`groups: [{name: all, read: ["topic://>"], write: ["topic://>"], admin: ["queue://>", "topic://>"]}]`
	return settings, errors.Join(certErr, keyErr, hashErr, os.WriteFile(filepath.Join(b.farm.dir, "tls.pem"), text, 0o600))
}

// leader waits until a node says that it leads.
func (b *deviceBroker) leader(ctx context.Context) (node int, term uint64, err error) {
	err = retry(ctx, func(ctx context.Context) (err error) {
		for i, address := range b.http {
			if address == "" {
				continue
			}
			role, nodeTerm, askErr := b.askRole(ctx, address)
			if node, term, err = i, nodeTerm, errors.Join(err, askErr); role == "leader" {
				return nil
			}
		}
		return errors.Join(errors.New("no node leads"), err)
	})
	return node, term, err
}

func (b *deviceBroker) askRole(ctx context.Context, address string) (role string, term uint64, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/api/v1/cluster", nil)
	if err != nil {
		return "", 0, err
	}
	if b.user != "" {
		request.SetBasicAuth(b.user, b.password)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", 0, err
	}
	var cluster struct {
		Role string
		Term uint64
	}
	err = errors.Join(json.NewDecoder(response.Body).Decode(&cluster), response.Body.Close())
	return cluster.Role, cluster.Term, err
}

func residentKiB(pid int) (now, peak float64, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, 0, err
	}
	_, figures, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscanf(figures, "%f kB\nVmRSS: %f", &peak, &now)
	return now, peak, err
}
