package engines

import (
	_ "embed"
	"testing"
)

//go:embed java/Hive3Server.java
var hive3ServerSource string

// Hive3 starts a Hive 3.1 metastore for one test, with its warehouse in a local folder, and returns its thrift:// URL.
// It holds the insert-only transactional table default.insert_only.
func Hive3(t testing.TB, warehouse string) string {
	t.Helper()
	classpath := Classpath(t, "hive3", "org.apache.hive:hive-standalone-metastore:3.1.3",
		"org.apache.hadoop:hadoop-common:3.1.0", "org.apache.hadoop:hadoop-mapreduce-client-core:3.1.0")
	p := port(t, "hive3")
	server{
		name: "hive3",
		command: smallJVM(t, "--add-opens=java.base/java.net=ALL-UNNAMED", "-cp", classpath, "Hive3Server.java",
			p, warehouse, "jdbc:derby:memory:metastore;create=true"),
		files: map[string]string{"Hive3Server.java": hive3ServerSource},
		ready: listening(p),
	}.forTest(t)
	return "thrift://127.0.0.1:" + p
}
