//go:build bench

package bench

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"syscall"
	"testing"
	"time"

	"github.com/sastrugi/sastrugi/internal/testing/engines"
)

// commandRun is what one run of the real command printed and cost.
type commandRun struct {
	output            []byte
	took, cpu, kernel time.Duration
	peak              int64 // resident bytes
}

// commands returns a function that runs the real command with some settings, and a state of its own.
func commands(t *testing.T, settings string) func(args ...string) commandRun {
	binary, config := engines.Binary(t), engines.Configure(t, settings).Config
	return func(args ...string) commandRun {
		var output, problems bytes.Buffer
		cmd := exec.Command(binary, append([]string{"--config", config}, args...)...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = filepath.Dir(config), &output, &problems
		forgetPeakMemory(t)
		start := time.Now()
		if err := cmd.Run(); err != nil {
			t.Fatalf("%v: %v\n%s%s", args, err, &output, &problems)
		}
		state := cmd.ProcessState
		ran := commandRun{output.Bytes(), time.Since(start), state.UserTime() + state.SystemTime(), state.SystemTime(), state.SysUsage().(*syscall.Rusage).Maxrss}
		if runtime.GOOS != "darwin" {
			ran.peak *= 1024
		}
		return ran
	}
}

// forgetPeakMemory lowers this process's peak to what it holds now. On Linux a child starts with its parent's peak.
func forgetPeakMemory(t *testing.T) {
	if runtime.GOOS == "linux" {
		debug.FreeOSMemory()
		rewriteMust(t, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
	}
}
