package engines

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// CacheDir is the folder in which engines and jars are installed.
func CacheDir(t testing.TB) string {
	t.Helper()
	dir, err := os.UserCacheDir()
	must(t, err)
	return filepath.Join(dir, "sastrugi", "engines")
}

// Conda installs conda-forge packages, such as "pyiceberg=0.11.1", into an environment of that name unless they are
// there already, and returns the environment's folder.
func Conda(t testing.TB, name string, packages ...string) string {
	t.Helper()
	return condaIn(t, CacheDir(t), name, packages...)
}

func condaIn(t testing.TB, cache, name string, packages ...string) string {
	t.Helper()
	prefix := filepath.Join(cache, "conda", name)
	defer lock(t, prefix+".lock")()
	marker, want := filepath.Join(prefix, ".installed"), strings.Join(packages, " ")
	if have, err := os.ReadFile(marker); err == nil && strings.TrimSpace(string(have)) == want {
		return prefix
	}
	need(t, "micromamba", want)
	must(t, os.RemoveAll(prefix))
	runTool(t, cache, "micromamba", append([]string{"create", "-q", "-y", "-p", prefix, "-c", "conda-forge"}, packages...)...)
	must(t, os.WriteFile(marker, []byte(want), 0o644))
	return prefix
}

// Jar fetches one Maven artifact, written group:artifact:version[:jar:classifier], and returns its path.
func Jar(t testing.TB, coordinate string) string {
	t.Helper()
	parts := strings.Split(coordinate, ":")
	if len(parts) != 3 && len(parts) != 5 {
		t.Fatalf("Maven artifact %q: want group:artifact:version[:jar:classifier]", coordinate)
	}
	name := parts[1] + "-" + parts[2]
	if len(parts) == 5 {
		name += "-" + parts[4]
	}
	dir := filepath.Join(CacheDir(t), "jars")
	path := filepath.Join(dir, name+".jar")
	defer lock(t, path+".lock")()
	if _, err := os.Stat(path); err != nil {
		need(t, "mvn", coordinate)
		partial := path + ".partial"
		runTool(t, dir, "mvn", "-B", "-q", "dependency:copy", "-Dartifact="+coordinate, "-DoutputDirectory="+partial)
		must(t, os.Rename(filepath.Join(partial, name+".jar"), path))
		must(t, os.RemoveAll(partial))
	}
	return path
}

// Classpath fetches Maven artifacts (group:artifact:version) with all that they depend on into a folder of the
// given name, and returns a value for java's -cp.
func Classpath(t testing.TB, name string, coordinates ...string) string {
	t.Helper()
	return filepath.Join(jarFolder(t, name, "", coordinates...), "*")
}

// jarFolder returns the folder of a Classpath. The artifact bom, unless it is empty, sets the versions of all others.
func jarFolder(t testing.TB, name, bom string, coordinates ...string) string {
	t.Helper()
	dir := filepath.Join(CacheDir(t), "jars", name)
	defer lock(t, dir+".lock")()
	pom := "<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId><artifactId>" + name +
		"</artifactId><version>1</version>"
	if bom != "" {
		pom += "<dependencyManagement><dependencies><dependency>" + pomCoordinate(t, bom) +
			"<type>pom</type><scope>import</scope></dependency></dependencies></dependencyManagement>"
	}
	pom += "<dependencies>\n"
	for _, c := range coordinates {
		pom += "<dependency>" + pomCoordinate(t, c) + "</dependency>\n"
	}
	pom += "</dependencies></project>\n"
	marker := filepath.Join(dir, ".installed")
	if have, err := os.ReadFile(marker); err != nil || string(have) != pom {
		need(t, "mvn", name)
		must(t, os.RemoveAll(dir))
		writeFiles(t, dir, map[string]string{"pom.xml": pom})
		runTool(t, dir, "mvn", "-B", "-q", "dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=lib")
		must(t, os.WriteFile(marker, []byte(pom), 0o644))
	}
	return filepath.Join(dir, "lib")
}

func pomCoordinate(t testing.TB, coordinate string) string {
	t.Helper()
	p := strings.Split(coordinate, ":")
	if len(p) != 3 {
		t.Fatalf("Maven artifact %q: want group:artifact:version", coordinate)
	}
	return fmt.Sprintf("<groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version>", p[0], p[1], p[2])
}

func need(t testing.TB, tool, purpose string) {
	t.Helper()
	if _, err := exec.LookPath(tool); err != nil {
		t.Fatalf("%s is needed to install %s and is not on PATH; install it and run the test again", tool, purpose)
	}
}

func runTool(t testing.TB, dir, tool string, args ...string) {
	t.Helper()
	cmd := exec.Command(tool, args...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}

// lock excludes other goroutines and other test processes until the returned function is called.
func lock(t testing.TB, path string) (unlock func()) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o644)
	must(t, err)
	must(t, syscall.Flock(int(f.Fd()), syscall.LOCK_EX))
	return func() { f.Close() }
}

func writeFiles(t testing.TB, dir string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(text), 0o644))
	}
}
