package advisor

import (
	"time"

	"github.com/sastrugi/sastrugi/lake/recommend"
)

// Advice is the outcome of one run of the advisor.
type Advice struct {
	Recommendations []*recommend.Recommendation `json:"recommendations" doc:"Best first."`
	Findings        []Finding                   `json:"findings" doc:"One for each table that was looked at."`
	Health          []TableHealth               `json:"health,omitempty" doc:"Given when there are no logged queries to go by."`
}

// Finding is what the advisor concluded about a table's layout.
type Finding struct {
	Table  string `json:"table"`
	Reason string `json:"reason" doc:"What it recommends, or why nothing would pay."`
	Failed bool   `json:"failed,omitempty" doc:"The table could not be analysed; reason says why."`
}

// Overview is the bytes scanned over time, in all tables or in one.
type Overview struct {
	Days                 []DayTotal   `json:"days" doc:"Oldest first, in UTC; days without queries are left out."`
	Marks                []Mark       `json:"marks" doc:"The optimisations in that time."`
	Tables               []TableTotal `json:"tables" doc:"The tables scanned most."`
	Open                 int          `json:"open" doc:"Recommendations that await a decision."`
	OpenSavedBytesPerDay int64        `json:"open_saved_bytes_per_day" doc:"What the best open recommendation of each table would save."`
	SavedBytes           int64        `json:"saved_bytes" doc:"What applied recommendations were measured to save."`
	SpentBytes           int64        `json:"spent_bytes" doc:"What it took to apply them."`
	EverApplied          int          `json:"ever_applied" doc:"How many those are, with the reverted ones."`
	LastQuery            time.Time    `json:"last_query,omitzero" doc:"The newest logged query on any table, even before these days."`
}

// DayTotal is one day's scans. Bytes counts only those that Trino reported a figure for.
type DayTotal struct {
	Day   time.Time `json:"day"`
	Scans int64     `json:"scans"`
	Bytes int64     `json:"bytes"`
}

// TableTotal is one table's scans over the days of an Overview.
type TableTotal struct {
	Table string `json:"table"`
	Scans int64  `json:"scans"`
	Bytes int64  `json:"bytes"`
}

// Mark is a recommendation being applied or reverted.
type Mark struct {
	At     time.Time        `json:"at"`
	ID     string           `json:"id"`
	Table  string           `json:"table"`
	Title  string           `json:"title"`
	Status recommend.Status `json:"status"`
}

// Profile is how one table is queried. For a busy table its figures are estimates from a sample.
type Profile struct {
	Table     string      `json:"table"`
	Scans     int64       `json:"scans"`
	Columns   []ColumnUse `json:"columns" doc:"The most filtered first."`
	Shapes    []ShapeCost `json:"shapes" doc:"The costliest first."`
	Finding   string      `json:"finding,omitempty" doc:"What the last advice concluded."`
	AdvisedAt time.Time   `json:"advised_at,omitzero"`
}

// ColumnUse is how a column is filtered.
type ColumnUse struct {
	Column    string   `json:"column"`
	Scans     int64    `json:"scans"`
	Share     float64  `json:"share" doc:"Of the table's scans."`
	Operators []string `json:"operators" doc:"The comparisons used; join stands for a dynamic filter."`
}

// ShapeCost is what the queries that share a fingerprint read from a table.
type ShapeCost struct {
	Fingerprint string `json:"fingerprint" private:"false"`
	SQL         string `json:"sql,omitempty" private:"true"`
	Scans       int64  `json:"scans"`
	Bytes       int64  `json:"bytes" doc:"By all of them together."`
}

// TableHealth is what a table's metadata alone says of it.
type TableHealth struct {
	Table       string   `json:"table"`
	Score       int      `json:"score" doc:"From 0 to 100, where 100 is healthy."`
	Bytes       int64    `json:"bytes"`
	Files       int64    `json:"files"`
	DeleteFiles int64    `json:"delete_files"`
	Snapshots   int      `json:"snapshots"`
	Problems    []string `json:"problems,omitempty"`
}
