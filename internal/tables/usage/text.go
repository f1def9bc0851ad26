package usage

import (
	"fmt"
	"math"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/sastrugi/sastrugi/internal/units"
)

const unknown = "unknown"

func grouped(format string, number any) string {
	return message.NewPrinter(language.English).Sprintf(format, number)
}

// Money writes an amount for people. One that is nil is a dash, and one too small to show is not rounded to nothing.
func Money(amount *float64, currency string) string {
	const smallest = 0.01
	switch {
	case amount == nil:
		return "-"
	case *amount != 0 && math.Abs(*amount) < smallest:
		decimals := min(12, 1-int(math.Floor(math.Log10(math.Abs(*amount)))))
		return fmt.Sprintf("%.*f %s", decimals, *amount, currency)
	}
	return grouped("%.2f", *amount) + " " + currency
}

// Size writes bytes that may not be known.
func Size(bytes *int64) string {
	if bytes == nil {
		return unknown
	}
	return units.Bytes(*bytes)
}

// BytesText writes the bytes, and says so if they leave some scans out.
func (f Figures) BytesText() string {
	if f.Bytes != nil && f.UnreportedScans > 0 {
		if *f.Bytes == 0 {
			return unknown
		}
		return "at least " + Size(f.Bytes)
	}
	return Size(f.Bytes)
}

// CPUText writes the CPU time.
func (f Figures) CPUText() string {
	if f.CPUMillis == nil {
		return unknown
	}
	switch seconds := float64(*f.CPUMillis) / 1000; {
	case seconds < 1:
		return fmt.Sprint(*f.CPUMillis, " ms")
	case seconds < 60:
		return grouped("%.1f s", seconds)
	case seconds < 3600:
		return grouped("%.1f min", seconds/60)
	default:
		return grouped("%.1f h", seconds/3600)
	}
}

// String says in a sentence or two how far the figures can be trusted.
func (c Coverage) String() string {
	if c.DaysWithQueries == 0 {
		return "The log has no queries in this period."
	}
	text := fmt.Sprintf("The log has queries on %d of the period's %d days, from %s to %s.",
		c.DaysWithQueries, c.Days, c.FirstQuery.UTC().Format(dateLayout), c.LastQuery.UTC().Format(dateLayout))
	if c.NotUnderstood > 0 {
		text += grouped(" Queries whose tables or filters are not known: %d.", c.NotUnderstood)
	}
	return text
}

// OneLine shortens SQL for a cell of a table.
func OneLine(sql string, length int) string {
	line := []rune(strings.Join(strings.Fields(sql), " "))
	if len(line) > length {
		return string(line[:length-1]) + "…"
	}
	return string(line)
}

const dateLayout = "2 Jan 2006"
