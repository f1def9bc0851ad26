// Package engines starts real servers for tests: PostgreSQL, an S3 server, Trino, Spark and the Sastrugi daemon.
//
// A server is installed on first use, started when a test first asks for it, and shared by every later test of the
// run. All listen on loopback. Only one JVM engine runs at a time: asking for one stops the other. With
// SASTRUGI_KEEP_ENGINES=1 servers outlive the run and the next run reuses them.
package engines

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

// passes selects, by name, the tests of each part of a run: those with a JVM of their own, Spark's, and the rest.
var passes = []*regexp.Regexp{regexp.MustCompile("Flink|SparkSubmit"), regexp.MustCompile("Spark"), regexp.MustCompile("")}

// deferredTest is the name of the test that calls RunDeferred.
const deferredTest = "TestDeferredOnTrino"

var (
	// benchmarking selects JVM settings for peak speed instead of quick start.
	benchmarking bool
	// grouped is true while Main runs the tests that come before Trino's.
	grouped bool

	deferredMu sync.Mutex
	deferred   []deferredCheck
)

type deferredCheck struct {
	test  string
	check func(*testing.T)
}

// Main runs a package's tests and then stops the servers. The tests run in passes, by the engine in their name,
// so that each engine starts once.
func Main(m *testing.M) int {
	defer Stop()
	flag.Parse()
	for _, setting := range offline { // for the stores and catalogs that tests open themselves
		name, value, _ := strings.Cut(setting, "=")
		_ = os.Setenv(name, value) // the names are valid
	}
	run := flag.Lookup("test.run").Value
	if benchmarking || flag.Lookup("test.list").Value.String() != "" || strings.Contains(run.String(), "/") {
		return m.Run()
	}
	listed, err := exec.Command(os.Args[0], "-test.list", cmp.Or(run.String(), ".")).Output()
	names := strings.Fields(string(listed))
	if err != nil || len(names) == 0 {
		return m.Run() // which says what is wrong
	}
	code := 0
	for i, pass := range passes {
		chosen := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !pass.MatchString(name) })
		names = slices.DeleteFunc(names, pass.MatchString)
		if grouped = i < len(passes)-1; !grouped && len(deferred) > 0 {
			chosen = append(chosen, deferredTest)
		}
		if len(chosen) > 0 {
			_ = run.Set("^(" + strings.Join(chosen, "|") + ")$") // a string flag takes any value
			code = max(code, m.Run())
		}
	}
	return code
}

// BenchMain is Main for benchmarks, in one pass: engines get the optimising compiler and large heaps, as in production.
// SASTRUGI_QUICK_JVM=1 keeps the tests' settings, which cost less where only bytes are wanted.
func BenchMain(m *testing.M) int {
	benchmarking = os.Getenv("SASTRUGI_QUICK_JVM") != "1"
	return Main(m)
}

// ThenOnTrino lets a Spark test end with checks on Trino without switching engines in between. The
// check is put off until RunDeferred, and the test's namespaces are kept for it; its temporary folders are not.
func ThenOnTrino(t *testing.T, check func(*testing.T)) {
	t.Helper()
	if !grouped {
		t.Run("Trino", check)
		return
	}
	deferredMu.Lock()
	defer deferredMu.Unlock()
	deferred = append(deferred, deferredCheck{t.Name(), check})
}

// RunDeferred runs the checks that ThenOnTrino put off, as subtests. TestDeferredOnTrino calls it.
func RunDeferred(t *testing.T) {
	deferredMu.Lock()
	checks := deferred
	deferred = nil
	deferredMu.Unlock()
	for _, c := range checks {
		t.Run(c.test, c.check)
	}
}

// Stop ends the run: it drops the namespaces that are left and, unless servers are to be kept, stops them and
// deletes their data. Main calls it.
func Stop() {
	dropKeptNamespaces()
	removeBinary()
	if keep() || !usedRunDir {
		return
	}
	for _, name := range []string{"trino", "spark", "hadoop", "minio", "postgres"} {
		stopServer(name)
	}
	_ = os.RemoveAll(runDir()) // only scratch data is left behind on failure
}

func keep() bool { return os.Getenv("SASTRUGI_KEEP_ENGINES") == "1" }

var usedRunDir bool

// runDir holds the servers' data and logs. It is outside the home folder, which PostgreSQL's user may not enter.
var runDir = sync.OnceValue(func() string {
	usedRunDir = true
	name := fmt.Sprintf("sastrugi-engines-%d", os.Getuid())
	if !keep() {
		name += fmt.Sprintf("-%d", os.Getpid())
	}
	return filepath.Join(os.TempDir(), name)
})

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
