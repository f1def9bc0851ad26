package rows

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows/internal/pq"
)

// Iceberg's defaults.
const (
	defaultFileSize       = 512 << 20
	defaultRowGroupSize   = 128 << 20
	defaultPageSize       = 1 << 20
	defaultPageRows       = 20_000
	defaultBloomBytes     = 1 << 20
	defaultBloomFalseRate = 0.01
	defaultBoundLength    = 16
	defaultMetricsColumns = 100
)

// Sizes returns the file and row-group sizes that Write aims for, given those asked for, which may be 0.
// Files end only between row groups, so by default a row group is at most a quarter of a file.
func Sizes(t *lake.Table, file, rowGroup int64) (int64, int64) {
	props := t.Metadata.Properties()
	if file <= 0 {
		file = positive(props, "write.target-file-size-bytes", defaultFileSize)
	}
	if rowGroup <= 0 {
		rowGroup = min(positive(props, "write.parquet.row-group-size-bytes", defaultRowGroupSize), file/4)
	}
	return file, max(1, min(rowGroup, file))
}

func positive(props iceberg.Properties, key string, fallback int64) int64 {
	if n, err := strconv.ParseInt(strings.TrimSpace(props[key]), 10, 64); err == nil && n > 0 {
		return n
	}
	return fallback
}

// codec returns the table's compression codec, by the name that both Parquet and DuckDB give it.
func codec(props iceberg.Properties) (string, error) {
	switch name := strings.ToUpper(strings.TrimSpace(props["write.parquet.compression-codec"])); name {
	case "":
		return "ZSTD", nil
	case "NONE":
		return "UNCOMPRESSED", nil
	case "ZSTD", "GZIP", "SNAPPY", "BROTLI", "LZ4_RAW", "UNCOMPRESSED":
		return name, nil
	case "LZ4": // DuckDB writes only the raw framing, which older engines cannot read; Snappy is the nearest in speed
		return "SNAPPY", nil
	default:
		return "", unsupported("the compression codec %s", name)
	}
}

// encodingOptions turns the table's write properties into options of DuckDB's COPY.
func encodingOptions(props iceberg.Properties) ([]string, error) {
	name, err := codec(props)
	if err != nil {
		return nil, err
	}
	e, err := pageEncoding(props)
	options := []string{
		"FORMAT parquet", "PARQUET_VERSION 'V1'", "WRITE_BLOOM_FILTER false", "COMPRESSION " + sqlquote.String(name),
		"DATA_PAGE_SIZE_LIMIT " + itoa(e.PageBytes), "STRING_DICTIONARY_PAGE_SIZE_LIMIT " + itoa(e.DictionaryBytes),
	}
	if e.Level != 0 {
		options = append(options, "COMPRESSION_LEVEL "+itoa(e.Level))
	}
	return options, err
}

func pageEncoding(props iceberg.Properties) (e pq.Encoding, err error) {
	e.PageBytes = int(min(positive(props, "write.parquet.page-size-bytes", defaultPageSize), 64<<20))
	e.PageRows = int(min(positive(props, "write.parquet.page-row-limit", defaultPageRows), math.MaxInt32))
	e.DictionaryBytes = int(min(positive(props, "write.parquet.dict-size-bytes", 2<<20), 64<<20))
	name, err := codec(props)
	if err == nil {
		err = e.Codec.UnmarshalText([]byte(name))
	}
	if level := strings.TrimSpace(props["write.parquet.compression-level"]); level != "" && name == "ZSTD" {
		if e.Level, err = strconv.Atoi(level); err != nil {
			return e, fmt.Errorf("write.parquet.compression-level is %q, which is not a number", level)
		}
	}
	return e, err
}

// bloomFilters returns, by field id, the filters that the table's properties or the caller ask for.
func bloomFilters(props iceberg.Properties, schema *iceberg.Schema, extra []string) map[int]pq.Bloom {
	names := slices.Clone(extra)
	for key, value := range props {
		if name, ok := strings.CutPrefix(key, "write.parquet.bloom-filter-enabled.column."); ok && strings.EqualFold(value, "true") {
			names = append(names, name)
		}
	}
	blooms := map[int]pq.Bloom{}
	for _, name := range names {
		f, ok := schema.FindFieldByName(name)
		if !ok || f.Type.Equals(iceberg.BooleanType{}) { // a property can outlive its column
			continue
		}
		rate, err := strconv.ParseFloat(props["write.parquet.bloom-filter-fpp.column."+name], 64)
		if valid := err == nil && rate > 0 && rate < 1; !valid {
			rate = defaultBloomFalseRate
		}
		blooms[f.ID] = pq.Bloom{FalsePositives: rate, MaxBytes: positive(props, "write.parquet.bloom-filter-max-bytes", defaultBloomBytes)}
	}
	return blooms
}

// metricsMode is how much a manifest says about a column. The zero value is none.
type metricsMode struct {
	counts, bounds bool
	length         int // of the bounds of strings and binaries; 0 for all of it
}

var truncatedMetrics = metricsMode{counts: true, bounds: true, length: defaultBoundLength}

// parseMetricsMode ignores a mode that it does not know, as Iceberg's own writers do.
func parseMetricsMode(text string, fallback metricsMode) metricsMode {
	text = strings.ToLower(strings.TrimSpace(text))
	var length int
	switch _, err := fmt.Sscanf(text, "truncate(%d)", &length); {
	case text == "none":
		return metricsMode{}
	case text == "counts":
		return metricsMode{counts: true}
	case text == "full", err == nil && length > 0:
		return metricsMode{counts: true, bounds: true, length: length}
	}
	return fallback
}

// metricsModes returns the mode of each column of a file. Sort columns get bounds unless a property of their own says no.
func metricsModes(t *lake.Table, columns []pq.Column, sorted []string) []metricsMode {
	props, schema := t.Metadata.Properties(), t.Metadata.CurrentSchema()
	given := props["write.metadata.metrics.default"]
	inferred := int(positive(props, "write.metadata.metrics.max-inferred-column-defaults", defaultMetricsColumns))
	sorted = slices.Clone(sorted)
	for _, field := range t.Metadata.SortOrder().Fields() {
		if name, ok := schema.FindColumnName(field.SourceID()); ok {
			sorted = append(sorted, name)
		}
	}
	modes := make([]metricsMode, len(columns))
	for i, c := range columns {
		name, _ := schema.FindColumnName(c.Field.ID)
		mode := parseMetricsMode(given, truncatedMetrics)
		if given == "" && i >= inferred {
			mode = metricsMode{}
		}
		if !mode.bounds && (slices.Contains(sorted, name) || iceberg.IsMetadataColumn(c.Field.ID)) {
			mode = truncatedMetrics
		}
		modes[i] = parseMetricsMode(props["write.metadata.metrics.column."+cmp.Or(name, c.Field.Name)], mode)
	}
	return modes
}
