package engines

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const startTimeout = 6 * time.Minute

// offline keeps cloud libraries from asking a metadata service for credentials or a region.
// Google's and Azure's chains are held to a link that fails.
var offline = []string{
	"AWS_EC2_METADATA_DISABLED=true", "AWS_REGION=" + s3Region,
	"GOOGLE_APPLICATION_CREDENTIALS=" + os.DevNull, "AZURE_TOKEN_CREDENTIALS=EnvironmentCredential",
}

// server is a process that later tests, and later runs, can find again through its folder in runDir.
type server struct {
	name    string
	command []string
	env     []string
	files   map[string]string   // written into the server's folder before it starts
	user    *syscall.Credential // nil for the current user
	prepare func()              // optional; runs before the process starts
	ready   func() error
}

func serverDir(name string) string { return filepath.Join(runDir(), name) }

// ensure starts the server unless it is already running with the same settings.
func (s server) ensure(t testing.TB) {
	t.Helper()
	dir := serverDir(s.name)
	defer lock(t, dir+".lock")()
	settings := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, s.command, s.env, s.files)))
	if have, _ := os.ReadFile(filepath.Join(dir, "settings")); string(have) != settings || !alive(s.name) {
		stopServer(s.name)
		writeFiles(t, dir, s.files)
		writeFiles(t, dir, map[string]string{"settings": settings})
		if s.prepare != nil {
			s.prepare()
		}
		s.start(t)
		defer func(began time.Time) { t.Logf("%s started in %.1fs", s.name, time.Since(began).Seconds()) }(time.Now())
	}
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(200 * time.Millisecond) {
		err := s.ready()
		if err == nil {
			return
		}
		if !alive(s.name) || time.Now().After(deadline) {
			stopServer(s.name)
			t.Fatalf("%s did not start: %v\n%s", s.name, err, tail(filepath.Join(dir, "log")))
		}
	}
}

// start runs the process in its own session, with no pipe to the test. It holds a lock on its pid file for as long
// as it lives, so a recycled process id is never taken for it.
func (s server) start(t testing.TB) {
	t.Helper()
	dir := serverDir(s.name)
	log, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	defer log.Close()
	pid, err := os.Create(filepath.Join(dir, "pid"))
	must(t, err)
	defer pid.Close()
	must(t, syscall.Flock(int(pid.Fd()), syscall.LOCK_EX))

	cmd := exec.Command(s.command[0], s.command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = dir, log, log, []*os.File{pid}
	cmd.Env = append(append(os.Environ(), offline...), s.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: s.user}
	must(t, cmd.Start())
	fmt.Fprint(pid, cmd.Process.Pid)
	dismiss := func() {}
	if !keep() {
		dismiss = watchdog(t, cmd.Process.Pid, stopSignal(s.name))
	}
	go func() {
		_ = cmd.Wait() // an early exit shows in alive
		dismiss()
	}()
}

// watchdog signals a process group if this process ends without stopping it, as after a panic, a timeout or Ctrl-C.
func watchdog(t testing.TB, group int, signal syscall.Signal) (dismiss func()) {
	t.Helper()
	cmd := exec.Command("sh", "-c", fmt.Sprintf("read dismissed || kill -%d -%d", signal, group))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	pipe, err := cmd.StdinPipe()
	must(t, err)
	must(t, cmd.Start())
	return func() {
		fmt.Fprintln(pipe)
		_ = cmd.Wait() // it has nothing to report
	}
}

func stopSignal(name string) syscall.Signal {
	if name == "postgres" {
		return syscall.SIGQUIT // it ends its backends and frees its shared memory
	}
	return syscall.SIGKILL
}

func alive(name string) bool {
	f, err := os.Open(filepath.Join(serverDir(name), "pid"))
	if err != nil {
		return false
	}
	defer f.Close()
	return errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

func stopServer(name string) {
	text, _ := os.ReadFile(filepath.Join(serverDir(name), "pid"))
	pid, err := strconv.Atoi(string(text))
	if err != nil || pid <= 1 || !alive(name) {
		return
	}
	_ = syscall.Kill(-pid, stopSignal(name)) // it may have just exited
	for deadline := time.Now().Add(time.Minute); alive(name) && time.Now().Before(deadline); {
		time.Sleep(20 * time.Millisecond)
	}
}

// StopJVMs stops Trino and Spark, for a test that is about to start a JVM of its own.
func StopJVMs() {
	stopServer("trino")
	stopServer("spark")
}

// port returns the port of a named service, which stays the same when the service restarts.
func port(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(runDir(), "ports", name)
	defer lock(t, path+".lock")()
	if text, err := os.ReadFile(path); err == nil {
		return string(text)
	}
	p := FreePort(t)
	must(t, os.WriteFile(path, []byte(p), 0o644))
	return p
}

// FreePort returns an unused loopback port below the range that the system gives to outgoing connections.
func FreePort(t testing.TB) string {
	t.Helper()
	for range 100 {
		p := strconv.Itoa(15000 + rand.IntN(15000))
		if l, err := net.Listen("tcp", "127.0.0.1:"+p); err == nil {
			l.Close()
			return p
		}
	}
	t.Fatal("no free port on 127.0.0.1")
	return ""
}

func getOK(url string) error {
	resp, err := (&http.Client{Timeout: 30 * time.Second}).Get(url)
	if err != nil {
		return err
	}
	resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", url, resp.Status)
	}
	return nil
}

func tail(path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	return "end of " + path + ":\n" + strings.ToValidUTF8(string(text[max(0, len(text)-6000):]), "")
}

// jvmFlags trades peak speed for a start that is about twice as quick, except in benchmarks.
func jvmFlags() []string {
	if benchmarking {
		return []string{"-XX:ReservedCodeCacheSize=512M"}
	}
	return []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmn512m", "-XX:ReservedCodeCacheSize=256M",
		"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"}
}

// Eventually polls until check returns nil, and fails the test with its last error once the time is up.
func Eventually(t testing.TB, within time.Duration, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(within); ; time.Sleep(200 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", within, err)
		}
	}
}
