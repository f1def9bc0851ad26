package engines

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

const (
	packagedTrino     = 434 // the release that conda-forge has
	archivedTrino     = 476 // the last of which Maven has the server's archive
	firstModularTrino = 483 // from this one on, a server is put together from Maven's modules
)

var trinoPlugins = []string{"iceberg", "hive", "tpch", "tpcds", "memory", "http-event-listener"}

// TrinoRelease returns the release that Trino starts: SASTRUGI_TRINO, or else 434.
func TrinoRelease(t testing.TB) int {
	t.Helper()
	text := cmp.Or(os.Getenv("SASTRUGI_TRINO"), strconv.Itoa(packagedTrino))
	release, err := strconv.Atoi(text)
	if err != nil || release != packagedTrino && release < firstModularTrino {
		t.Fatalf("SASTRUGI_TRINO is %q; want %d, or %d or later", text, packagedTrino, firstModularTrino)
	}
	return release
}

// TrinoReadsVersion3 reports whether Trino can read and write tables of format version 3.
func TrinoReadsVersion3(t testing.TB) bool { return TrinoRelease(t) >= 480 }

// TrinoSpools reports whether Trino spools the results of the clients that ask for it.
func TrinoSpools(t testing.TB) bool { return TrinoRelease(t) > packagedTrino }

type trinoInstallation struct {
	java      string
	classpath string
	main      []string          // the end of the command
	plugins   map[string]string // folders of jars, by name
}

func installTrino(t testing.TB) trinoInstallation {
	t.Helper()
	release := TrinoRelease(t)
	if release == packagedTrino {
		env := Conda(t, "trino-server", fmt.Sprint("trino-server=", packagedTrino))
		return trinoIn(filepath.Join(env, "opt", "trino-server"), env)
	}
	home := unpackTrino(t)
	installed := trinoIn(home, Conda(t, "openjdk25", "openjdk=25"))
	installed.plugins["spooling-filesystem"] = filepath.Join(home, "plugin", "spooling-filesystem")
	installed.useModules(t, release, home)
	installed.main = append([]string{"--add-modules=jdk.incubator.vector", "--enable-native-access=ALL-UNNAMED",
		"--sun-misc-unsafe-memory-access=allow"}, installed.main...)
	return installed
}

func trinoIn(home, javaEnv string) trinoInstallation {
	installed := trinoInstallation{java: filepath.Join(javaEnv, "bin", "java"), classpath: filepath.Join(home, "lib", "*"),
		main: []string{"io.trino.server.TrinoServer"}, plugins: map[string]string{}}
	for _, name := range trinoPlugins {
		installed.plugins[name] = filepath.Join(home, "plugin", name)
	}
	return installed
}

// unpackTrino returns the folder of archivedTrino.
func unpackTrino(t testing.TB) string {
	t.Helper()
	name := fmt.Sprint("trino-server-", archivedTrino)
	home := filepath.Join(CacheDir(t), "jars", name)
	defer lock(t, home+".lock")()
	if _, err := os.Stat(home); err != nil {
		need(t, "mvn", name)
		partial := home + ".partial"
		must(t, errors.Join(os.RemoveAll(partial), os.Mkdir(partial, 0o755)))
		runTool(t, partial, "mvn", "-B", "-q", "dependency:copy", "-DoutputDirectory=.",
			fmt.Sprintf("-Dartifact=io.trino:trino-server:%d:tar.gz", archivedTrino))
		runTool(t, partial, "tar", "-xzf", name+".tar.gz")
		must(t, os.Rename(filepath.Join(partial, name), home))
		must(t, os.RemoveAll(partial))
	}
	return home
}

// useModules replaces the server and its connectors with a later release's. Maven lacks the plugins that post events
// and store spooled segments, so those stay. What they pass on is made by the server.
func (i *trinoInstallation) useModules(t testing.TB, release int, older string) {
	t.Helper()
	module := func(name string) string {
		return jarFolder(t, fmt.Sprintf("trino-%d-%s", release, name), fmt.Sprint("io.trino:trino-root:", release),
			fmt.Sprintf("io.trino:trino-%s:%d", name, release))
	}
	i.classpath, i.main = filepath.Join(module("main"), "*"), []string{"Launch.java", strconv.Itoa(release)}
	// The two older plugins each name a class that has been removed since. These jars come last, and so replace nothing.
	for _, pattern := range []string{"*trino-spi-*", "*opentelemetry-api-1*"} {
		jars, err := filepath.Glob(filepath.Join(older, "lib", pattern))
		must(t, err)
		i.classpath = strings.Join(append([]string{i.classpath}, jars...), ":")
	}
	for _, name := range []string{"iceberg", "hive", "tpch", "tpcds", "memory"} {
		i.plugins[name] = module(name)
		class := fmt.Sprintf("io.trino.plugin.%s.%s%sPlugin\n", name, strings.ToUpper(name[:1]), name[1:])
		writeFiles(t, i.plugins[name], map[string]string{"services/META-INF/services/io.trino.spi.Plugin": class})
	}
	for _, name := range []string{"iceberg", "hive"} {
		if err := os.Symlink(module("hdfs"), filepath.Join(i.plugins[name], "hdfs")); !errors.Is(err, fs.ErrExist) {
			must(t, err)
		}
	}
}

// addNewerTrinoSettings turns on what 434 has by default, and spooling to the S3 server for the clients that ask for it.
func addNewerTrinoSettings(t testing.TB, files map[string]string) {
	t.Helper()
	files["Launch.java"] = "void main(String[] release) { new io.trino.server.Server().start(release[0]); }\n"
	for _, catalog := range []string{LocalCatalog, HiveCatalog, MetastoreCatalog} {
		files["etc/catalog/"+catalog+".properties"] += "fs.hadoop.enabled=true\n"
	}
	s3 := S3(t)
	files["etc/config.properties"] += "protocol.spooling.enabled=true\nprotocol.spooling.inlining.enabled=false\n" +
		"protocol.spooling.shared-secret-key=" + strings.Repeat("A", 43) + "=\n"
	files["etc/spooling-manager.properties"] = fmt.Sprintf(`spooling-manager.name=filesystem
fs.location=s3://%s/spooled/
fs.segment.encryption=false
fs.s3.enabled=true
`, s3.Bucket) + trinoS3Settings(s3)
}
