package engines

import (
	"maps"
	"testing"
)

// SparkWithComet is Spark with the Comet plug-in, which reads, sorts and writes in native code. It replaces the plain session.
func SparkWithComet(t testing.TB) SparkSession {
	t.Helper()
	install := InstallSpark(t)
	install.Conf["spark.driver.extraClassPath"] += ":" + Jar(t, "org.apache.datafusion:comet-spark-spark4.1_2.13:1.2.0")
	maps.Copy(install.Conf, map[string]string{
		"spark.plugins":                                   "org.apache.spark.CometPlugin",
		"spark.shuffle.manager":                           "org.apache.spark.sql.comet.execution.shuffle.CometShuffleManager",
		"spark.memory.offHeap.enabled":                    "true",
		"spark.memory.offHeap.size":                       "6g",
		"spark.comet.scan.icebergNative.enabled":          "true",
		"spark.comet.write.iceberg.splitOperator.enabled": "true",
		"spark.comet.write.iceberg.enabled":               "true",
	})
	return startSpark(t, install)
}
