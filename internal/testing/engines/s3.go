package engines

import (
	"os"
	"path/filepath"
	"testing"
)

const s3Region = "us-east-1"

// S3Server is a running MinIO with one bucket. It wants path-style requests.
type S3Server struct {
	Endpoint, Region, AccessKey, SecretKey, Bucket string
}

// s3Address describes the server without starting it.
func s3Address(t testing.TB) S3Server {
	t.Helper()
	return S3Server{Endpoint: "http://127.0.0.1:" + port(t, "minio"), Region: s3Region,
		AccessKey: "sastrugi", SecretKey: "sastrugi-test", Bucket: "lake"}
}

func s3Data() string { return filepath.Join(serverDir("minio"), "data") }

// S3 starts the S3 server.
func S3(t testing.TB) S3Server {
	t.Helper()
	s := s3Address(t)
	server{
		name: "minio",
		command: []string{filepath.Join(Conda(t, "minio-server", "minio-server"), "bin", "minio"), "server", "--quiet",
			"--certs-dir", "certs", "--address", "127.0.0.1:" + port(t, "minio"), s3Data()},
		env: []string{"MINIO_ROOT_USER=" + s.AccessKey, "MINIO_ROOT_PASSWORD=" + s.SecretKey,
			"MINIO_BROWSER=off", "MINIO_UPDATE=off", "MINIO_CI_CD=on", "MINIO_PROMETHEUS_AUTH_TYPE=public"},
		prepare: func() { must(t, os.MkdirAll(filepath.Join(s3Data(), s.Bucket), 0o755)) },
		ready:   func() error { return getOK(s.Endpoint + "/minio/health/cluster") },
	}.ensure(t)
	return s
}

// Prefix returns a new s3:// folder, without a final slash, which is deleted when the test ends.
func (s S3Server) Prefix(t testing.TB) string {
	name := uniqueName()
	t.Cleanup(func() { must(t, os.RemoveAll(filepath.Join(s3Data(), s.Bucket, name))) })
	return "s3://" + s.Bucket + "/" + name
}

// Properties returns Iceberg's settings for reaching the server.
func (s S3Server) Properties() map[string]string {
	return map[string]string{
		"s3.endpoint": s.Endpoint, "s3.region": s.Region, "client.region": s.Region, "s3.path-style-access": "true",
		"s3.access-key-id": s.AccessKey, "s3.secret-access-key": s.SecretKey,
	}
}
