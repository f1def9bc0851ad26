package predicate

import (
	"github.com/apache/iceberg-go"
)

// MayMatchPartition is MayMatchFile by the partition values alone, so it has one answer for all files of a partition.
func (f Filter) MayMatchPartition(spec *iceberg.PartitionSpec, file iceberg.DataFile) bool {
	return f.Eval(func(leaf Filter) bool { return leaf.admitsPartition(partitionOf(leaf.Field, spec, file)) })
}

// MayMatchManifest reports whether a manifest may list a file that passes MayMatchPartition, by the summaries in its
// line of the manifest list. spec is the manifest's, and may be nil.
func (f Filter) MayMatchManifest(spec *iceberg.PartitionSpec, m iceberg.ManifestFile) bool {
	summaries := m.Partitions()
	if spec == nil || len(summaries) != spec.NumFields() {
		return true
	}
	return f.Eval(func(leaf Filter) bool {
		for i, summary := range summaries {
			field := spec.Field(i)
			if len(field.SourceIDs) == 1 && field.SourceID() == leaf.Field.ID && !leaf.admitsSummary(field.Transform, summary) {
				return false
			}
		}
		return true
	})
}

func (f Filter) admitsSummary(transform iceberg.Transform, s iceberg.FieldSummary) bool {
	if f.Op == IsNull && s.ContainsNull {
		return true
	}
	// Writers disagree on the order of UUIDs, and a float's bounds say nothing of NaN.
	result := transform.ResultType(f.Field.Type)
	if s.LowerBound == nil || s.UpperBound == nil || IsFloat(result) || result.Equals(iceberg.UUIDType{}) {
		return true
	}
	lower, lowerOK := DecodeBound(result, *s.LowerBound)
	upper, upperOK := DecodeBound(result, *s.UpperBound)
	if !lowerOK || !upperOK || CompareValues(lower, upper) > 0 {
		return true
	}
	if b, ok := transform.(iceberg.BucketTransform); ok {
		for bucket := max(0, lower.(int64)); bucket <= min(upper.(int64), int64(b.NumBuckets)); bucket++ {
			if f.admitsBucket(b, bucket) {
				return f.Op != IsNull
			}
		}
		return false
	}
	least, greatest := PartitionStats(f.Field.Type, transform, lower), PartitionStats(f.Field.Type, transform, upper)
	if least.Min == nil || greatest.Min == nil { // the transform keeps no order, or has wrapped around
		return true
	}
	return f.Admits(Stats{Min: least.Min, Max: greatest.Max, NoNulls: true})
}
