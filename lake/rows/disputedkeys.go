package rows

import (
	"bytes"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/lake"
)

// checkUUIDKeys refuses an equality delete that engines disagree on. Iceberg Java applies it only to files whose bounds on
// the key overlap its own, and compares uuids as signed numbers, though bounds are in the order of bytes. It then shows
// rows that other readers take for deleted, and whichever we kept would change somebody's answers.
func (s *deleteSet) checkUUIDKeys(d, data lake.File) error {
	for _, id := range d.EqualityFieldIDs() {
		path := s.keys[id]
		if len(path) == 0 || !path[len(path)-1].Type.Equals(iceberg.UUIDType{}) {
			continue
		}
		bounds := [][]byte{data.LowerBoundValues()[id], data.UpperBoundValues()[id], d.LowerBoundValues()[id], d.UpperBoundValues()[id]}
		if overlap(bounds, bytes.Compare) && !overlap(bounds, compareAsJava) {
			return unsupported("equality deletes on the uuid column %q that Iceberg Java skips and other readers apply (%s)",
				path[len(path)-1].Name, d.FilePath())
		}
	}
	return nil
}

// checkNestedKeys refuses a key in a struct that also holds an identity partition's null. Iceberg Java builds the struct
// around the partition's value even where it is null, and then no longer matches it with the delete of a null struct.
func (s *deleteSet) checkNestedKeys(t *lake.Table, d, data lake.File) error {
	if !slices.ContainsFunc(d.EqualityFieldIDs(), func(id int) bool { return len(s.keys[id]) > 1 }) {
		return nil
	}
	spec := t.Metadata.PartitionSpecByID(int(data.SpecID()))
	if spec == nil {
		return nil
	}
	for _, field := range spec.Fields() {
		if _, identity := field.Transform.(iceberg.IdentityTransform); !identity || data.Partition()[field.FieldID] != nil {
			continue // a row with a value there has the struct
		}
		source := lastKnown(t, field.SourceID())
		for _, id := range d.EqualityFieldIDs() {
			if key := s.keys[id]; len(key) > 1 && len(source) > 1 && key[0].ID == source[0].ID {
				return unsupported("equality deletes on a field of the struct %q that Iceberg Java skips and other readers apply, "+
					"where an identity partition on that struct is null (%s)", key[0].Name, d.FilePath())
			}
		}
	}
	return nil
}

// overlap takes the lower and upper bound of one range, and then of another. A missing bound admits everything.
func overlap(bounds [][]byte, compare func(a, b []byte) int) bool {
	for _, bound := range bounds {
		if len(bound) != uuidLength {
			return true
		}
	}
	return compare(bounds[0], bounds[3]) <= 0 && compare(bounds[2], bounds[1]) <= 0
}

const uuidLength = 16

func compareAsJava(a, b []byte) int {
	flipSigns := func(id []byte) []byte {
		id = bytes.Clone(id)
		id[0] ^= 0x80
		id[uuidLength/2] ^= 0x80
		return id
	}
	return bytes.Compare(flipSigns(a), flipSigns(b))
}
