package recommend

import "time"

// Rehearsal is what logged queries read from a part of the table as it is, and from the same rows as the advice would have them.
type Rehearsal struct {
	At     time.Time `json:"at"`
	Source string    `json:"source" doc:"Trino, or footers if the queries were replayed against the footers of the files."`
	Bytes  int64     `json:"bytes" doc:"The size of the part."`
	// Share is the part's share of the table's bytes.
	Share        float64      `json:"share" doc:"Of the table's bytes."`
	Queries      int          `json:"queries"`
	Reduction    float64      `json:"reduction" doc:"For the shapes that were replayed, each counted as often as it ran."`
	Predicted    float64      `json:"predicted_reduction" doc:"The recommendation's prediction before it was corrected."`
	Corrected    bool         `json:"corrected" doc:"Whether the recommendation's figures now follow the rehearsal."`
	AnswersAgree bool         `json:"answers_agree" doc:"Both sets of files hold the same rows, and no query's answers differed."`
	Shapes       []ShapeTrial `json:"shapes" doc:"The worst first."`
	Notes        []string     `json:"notes,omitempty"`
}

// ShapeTrial is the rehearsed effect on the queries that share a fingerprint. Its figures are means for a query.
type ShapeTrial struct {
	Fingerprint string   `json:"fingerprint"`
	Queries     int      `json:"queries"`
	Before      Reading  `json:"before"`
	After       Reading  `json:"after"`
	Reduction   float64  `json:"reduction" doc:"In bytes; negative for a shape that loses."`
	Predicted   *float64 `json:"predicted_reduction,omitempty"`
	Expected    *float64 `json:"expected_reduction,omitempty" doc:"For all of the shape's queries, going by how the replayed ones compare with those."`
	Joined      bool     `json:"joined,omitempty" doc:"The figures include other tables."`
	Answers     string   `json:"answers,omitempty" enum:"same,open,different" doc:"open: they differ, as this SQL's may from run to run."`
}

// Reading is what a query cost. A figure that its source does not give is zero.
type Reading struct {
	Bytes     float64 `json:"bytes"`
	Requests  float64 `json:"requests,omitempty"`
	CPUMillis float64 `json:"cpu_millis,omitempty"`
	Millis    float64 `json:"millis,omitempty"`
}
