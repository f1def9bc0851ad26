package icebergavro

import "github.com/apache/iceberg-go"

// MaxMerged is the most entries whose manifests one commit merges. It bounds the commit's time and memory.
const MaxMerged = 50_000

// TargetSize returns the size in bytes at which a table's writers end a manifest.
func TargetSize(table iceberg.Properties) int {
	return max(1, table.GetInt("commit.manifest.target-size-bytes", 8<<20))
}

// LiveFiles returns how many live files a manifest has by its line in the list, or 0 if that does not say.
func LiveFiles(m iceberg.ManifestFile) int {
	return int(max(0, m.AddedDataFiles())) + int(max(0, m.ExistingDataFiles()))
}

// IsSmall reports whether a manifest is worth merging with others, in a table with some TargetSize.
func IsSmall(m iceberg.ManifestFile, target int) bool {
	return m.Length() < int64(target/2) && LiveFiles(m) < MaxMerged/5
}
