package icebergavro

import (
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
)

// partitionReader gives stored partition values the types that the table has now.
type partitionReader []partitionField

type partitionField struct {
	iceberg.NestedField
	stored storedField
}

func newPartitionReader(stored []storedField, spec iceberg.PartitionSpec, schema *iceberg.Schema) (partitionReader, error) {
	var reader partitionReader
	for i, field := range spec.PartitionType(schema).FieldList {
		if _, void := spec.Field(i).Transform.(iceberg.VoidTransform); void {
			continue
		}
		at := slices.IndexFunc(stored, func(s storedField) bool { return s.id == field.ID })
		if at < 0 && i < len(stored) && stored[i].id < 0 {
			at = i
		}
		if at < 0 {
			return nil, fmt.Errorf("it lacks the partition field %q (id %d) of spec %d", field.Name, field.ID, spec.ID())
		}
		if _, unknown := spec.Field(i).Transform.(iceberg.UnknownTransform); unknown {
			field.Type = iceberg.UnknownType{}
		}
		reader = append(reader, partitionField{field, stored[at]})
	}
	return reader, nil
}

// read returns a value for each of the reader's fields.
func (r partitionReader) read(stored map[string]any) ([]any, error) {
	values := make([]any, len(r))
	for i, field := range r {
		plain := stored[field.stored.name]
		value, ok := field.typed(plain)
		if !ok {
			return nil, fmt.Errorf("its partition value %s = %v is not of the type %s", field.Name, plain, field.Type)
		}
		values[i] = value
	}
	return values, nil
}

func (r partitionReader) byID(values []any) map[int]any {
	byID := make(map[int]any, len(r))
	for i := range r {
		byID[r[i].ID] = values[i]
	}
	return byID
}

// explain adds the likely cause to the error of a manifest that cannot be decoded.
func (r partitionReader) explain(err error) error {
	for _, field := range r {
		if _, fixed := field.Type.(iceberg.FixedType); fixed {
			return fmt.Errorf("%w (its partition field %q is of the type %s, which Iceberg Java 1.9 and later write as invalid Avro)",
				err, field.Name, field.Type)
		}
	}
	return err
}

// typed converts a stored value to the Go type that iceberg-go has for the field's type.
func (f partitionField) typed(plain any) (any, bool) {
	if _, unknown := f.Type.(iceberg.UnknownType); unknown || plain == nil {
		return plain, true
	}
	switch plain := plain.(type) {
	case bool:
		return plain, f.Type.Equals(iceberg.BooleanType{})
	case int32:
		return f.typedInteger(int64(plain))
	case int64:
		return f.typedInteger(plain)
	case float32:
		if f.Type.Equals(iceberg.Float64Type{}) {
			return float64(plain), true
		}
		return plain, f.Type.Equals(iceberg.Float32Type{})
	case float64:
		return plain, f.Type.Equals(iceberg.Float64Type{})
	case string:
		if f.Type.Equals(iceberg.UUIDType{}) {
			id, err := uuid.Parse(plain)
			return id, err == nil
		}
		return f.typedBytes([]byte(plain))
	case []byte:
		return f.typedBytes(plain)
	}
	return nil, false
}

func (f partitionField) typedInteger(n int64) (any, bool) {
	if f.stored.millis {
		n *= 1000
	}
	fits := math.MinInt32 <= n && n <= math.MaxInt32
	switch f.Type.(type) {
	case iceberg.Int32Type:
		return int32(n), fits
	case iceberg.DateType:
		return iceberg.Date(n), fits
	case iceberg.Int64Type:
		return n, true
	case iceberg.TimeType:
		return iceberg.Time(n), true
	case iceberg.TimestampType, iceberg.TimestampTzType:
		return iceberg.Timestamp(n), true
	case iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		return iceberg.TimestampNano(n), true
	}
	return nil, false
}

func (f partitionField) typedBytes(b []byte) (any, bool) {
	switch t := f.Type.(type) {
	case iceberg.StringType:
		return string(b), true
	case iceberg.BinaryType, iceberg.FixedType:
		return notNil(b), true
	case iceberg.UUIDType:
		id, err := uuid.FromBytes(b)
		return id, err == nil
	case iceberg.DecimalType:
		n := new(big.Int).SetBytes(b)
		if len(b) > 0 && b[0] >= 0x80 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
		}
		if len(b) > 0 && n.BitLen() < 128 {
			return iceberg.DecimalLiteral{Val: decimal128.FromBigInt(n), Scale: t.Scale()}, true
		}
	}
	return nil, false
}

// plainOf converts a partition value to what a manifest stores: nil, bool, int32, int64, float32, float64, string or []byte.
func plainOf(t iceberg.Type, value any) (any, bool) {
	if value == nil {
		return nil, true
	}
	if literal, ok := value.(iceberg.Literal); ok {
		value = literal.Any()
	}
	v := reflect.ValueOf(value)
	switch t := t.(type) {
	case iceberg.BooleanType:
		return value, v.Kind() == reflect.Bool
	case iceberg.Int32Type, iceberg.DateType:
		if v.CanInt() {
			return int32(v.Int()), v.Int() == int64(int32(v.Int()))
		}
	case iceberg.Int64Type, iceberg.TimeType, iceberg.TimestampType, iceberg.TimestampTzType,
		iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		if v.CanInt() {
			return v.Int(), true
		}
	case iceberg.Float32Type:
		return value, v.Kind() == reflect.Float32
	case iceberg.Float64Type:
		if v.CanFloat() {
			return v.Float(), true
		}
	case iceberg.StringType:
		return value, v.Kind() == reflect.String
	case iceberg.BinaryType, iceberg.FixedType, iceberg.UUIDType:
		return plainBytes(value)
	case iceberg.DecimalType:
		if d, ok := value.(iceberg.Decimal); ok && d.Scale == t.Scale() {
			return twosComplement(d.Val.BigInt(), decimalSize(t))
		}
	}
	return nil, false
}

func plainBytes(value any) (any, bool) {
	switch value := value.(type) {
	case []byte:
		return notNil(value), true
	case uuid.UUID:
		return value[:], true
	case [16]byte:
		return value[:], true
	}
	return nil, false
}

func twosComplement(n *big.Int, size int) (any, bool) {
	if n.BitLen() >= 8*size {
		return nil, false
	}
	modulus := new(big.Int).Lsh(big.NewInt(1), uint(8*size))
	return n.Mod(n, modulus).FillBytes(make([]byte, size)), true
}
