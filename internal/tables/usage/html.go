package usage

import (
	"cmp"
	_ "embed" // the report's template
	"fmt"
	"html/template"
	"io"
	"slices"
	"time"

	"github.com/sastrugi/sastrugi/internal/units"
)

//go:embed report.html
var reportTemplate string

// bar is one day in the report's chart. Its height is a percentage of the highest.
type bar struct {
	Day    time.Time
	Text   string
	Height float64
}

func byHeight(a, b bar) int { return cmp.Compare(a.Height, b.Height) }

// ranking is one of the report's tables of spending.
type ranking struct {
	Title string
	Rows  []Row
}

// HTML writes the report as one page that needs no other file and runs no script.
func (r Report) HTML(w io.Writer) error {
	page, err := template.New("report").Funcs(template.FuncMap{
		"money":    func(amount *float64) string { return Money(amount, r.Summary.Currency) },
		"size":     Size,
		"bytes":    units.Bytes,
		"count":    func(n any) string { return grouped("%d", n) },
		"percent":  func(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) },
		"date":     func(t time.Time) string { return t.UTC().Format(dateLayout) },
		"line":     func(sql string) string { return OneLine(sql, 300) },
		"bars":     r.bars,
		"highest":  func() string { return slices.MaxFunc(r.bars(), byHeight).Text },
		"rankings": r.rankings,
		"shapes":   func() []Row { return first(r.Summary.By["shape"], reportRows) },
		"cures":    func() []Cure { return first(r.Summary.Cures, reportRows) },
		"share":    r.share,
	}).Parse(reportTemplate)
	if err != nil {
		return err
	}
	return page.Execute(w, r)
}

// weight is what the report compares rows by: money if there is any, or else bytes.
func (r Report) weight(f Figures) float64 {
	if r.Summary.Total.Cost != nil {
		return valueOf(f.Cost)
	}
	return float64(valueOf(f.Bytes))
}

// share is the percentage of the total that f makes up.
func (r Report) share(f Figures) float64 {
	if total := r.weight(r.Summary.Total); total > 0 {
		return min(100, 100*r.weight(f)/total)
	}
	return 0
}

// bars has one for each day from the first with queries to the last, or none if there is nothing to draw.
func (r Report) bars() (bars []bar) {
	var highest float64
	for _, d := range r.Summary.Days {
		highest = max(highest, r.weight(d.Figures))
	}
	if highest == 0 {
		return nil
	}
	for _, d := range r.Summary.Days {
		for len(bars) > 0 && d.Day.Sub(bars[len(bars)-1].Day) > units.Day {
			bars = append(bars, bar{Day: bars[len(bars)-1].Day.Add(units.Day), Text: "no queries"})
		}
		text := d.BytesText()
		if r.Summary.Total.Cost != nil {
			text = Money(d.Cost, r.Summary.Currency)
		}
		bars = append(bars, bar{d.Day, text, 100 * r.weight(d.Figures) / highest})
	}
	return bars
}

// rankings leaves out a grouping for which no query has a value.
func (r Report) rankings() (list []ranking) {
	for _, by := range []struct{ key, title string }{
		{"team", "Team"}, {"user", "User"}, {"table", "Table"}, {"source", "Client"}, {"engine", "Engine"},
	} {
		if rows := r.Summary.By[by.key]; len(rows) > 1 || len(rows) == 1 && rows[0].Key != "" {
			list = append(list, ranking{by.title, first(rows, reportRows)})
		}
	}
	return list
}
