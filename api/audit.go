package api

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sastrugi/sastrugi/internal/auth"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/audit"
	"github.com/sastrugi/sastrugi/lake/trash"
)

type auditInput struct {
	Table  lake.Name `query:"table"`
	Action string    `query:"action" doc:"A prefix, such as trash."`
	Before time.Time `query:"before" doc:"Only earlier entries, for paging."`
	Limit  int       `query:"limit" default:"200" minimum:"1" maximum:"10000"`
}

func registerAudit(s *Server, log *audit.Log) {
	Get(s, "/audit", auth.Viewer, "Read the audit log, newest first", func(ctx context.Context, in *auditInput) ([]audit.Entry, error) {
		entries, err := log.List(ctx, audit.Filter{Table: nameOrEmpty(in.Table), Action: in.Action, Before: in.Before, Limit: in.Limit})
		for i, e := range entries {
			entries[i].Summary = summarize(e)
		}
		return entries, err
	})
}

// deeds says what an action did. Its detail follows after a colon.
var deeds = map[string]string{
	"trash.erase": "Erased files for good", "trash.keep": "Kept files from being erased", "trash.restore": "Restored from the trash",
	"trash.resume": "Made files due to be erased again", "trash.withdraw": "Took files back out of the trash",
	"access.grant": "Changed access", "access.deny": "Was refused",
	"repair.commit": "Repaired the table", "repair.drop-missing": "Began to drop missing files", "repair.drop-duplicates": "Began to drop doubled entries",
	"replicate": "Started a sync", "promote": "Promoted the table", "lift": "Started to lift remote files",
	"replication.sync": "Synced by hand", "replication.promote": "Failed over", "replication.failback": "Started a failback",
	"optimize": "Started a rewrite", "undo": "Started to undo a rewrite", "hold": "Put a hold on rewrites", "release-hold": "Released a hold",
	"create-token": "Created a token", "revoke-token": "Revoked a token", "create-rollup": "Created a rollup", "drop-rollup": "Dropped a rollup",
	"add-index": "Added an index", "drop-index": "Dropped an index", "cancel-job": "Cancelled", "retry-job": "Retried",
	"gateway": "Changed what the gateway does", "import": "Imported", "pause": "Paused", "resume": "Resumed",
	"advice.approve": "Approved advice", "advice.reject": "Rejected advice", "advice.revert": "Reverted advice", "advice.rehearse": "Rehearsed advice",
}

// auditDetail has the fields of every detail that is not plain text.
type auditDetail struct {
	Note, Title, Reason, Column, Of string
	Kind                            trash.Kind
	Status                          string
	Files                           json.RawMessage
	Bytes                           int64
	SnapshotIDs                     []int64 `json:"snapshot_ids"`
	Before, After                   json.RawMessage
}

// summarize says in a sentence what an entry records. It reads the entries of every release.
func summarize(e audit.Entry) string {
	raw, _ := e.Detail.(json.RawMessage)
	var text string
	var d auditDetail
	if json.Unmarshal(raw, &text) != nil {
		_ = json.Unmarshal(raw, &d) // a field of another type stays empty
		text = cmp.Or(d.Note, d.Title)
	}
	verb, kind, ofDefinition := strings.Cut(e.Action, " ")
	switch {
	case e.Action == "trash.put":
		return summarizePut(d)
	case e.Action == "ttl.apply":
		return fmt.Sprintf("Deleted the rows whose %s is before %s", d.Column, strings.Trim(string(d.Before), `"`))
	case e.Action == "access.grant" && d.Of != "":
		text = d.Of + ": " + strings.Join(changesOf(d.Before, d.After), "; ")
	case e.Action == "access.grant" && strings.HasPrefix(text, "none on "):
		on, who, _ := strings.Cut(strings.TrimPrefix(text, "none on "), " to ")
		text = fmt.Sprintf("took away the access of %s to %s", who, on)
	case strings.HasPrefix(e.Action, "migrate."):
		return "The migration became " + strings.TrimPrefix(e.Action, "migrate.")
	case ofDefinition && verb == "set":
		return fmt.Sprintf("Saved the %s %s", kind, text)
	case ofDefinition && verb == "delete":
		return fmt.Sprintf("Deleted the %s %s", kind, text)
	}
	words := strings.NewReplacer(".", " ", "-", " ").Replace(e.Action)
	if words != "" {
		words = strings.ToUpper(words[:1]) + words[1:]
	}
	return strings.TrimSuffix(cmp.Or(deeds[e.Action], words)+": "+text, ": ")
}

func summarizePut(d auditDetail) string {
	files := string(d.Files) + " files"
	if string(d.Files) == "1" {
		files = "1 file"
	}
	if d.Bytes > 0 {
		files += " (" + units.Bytes(d.Bytes) + ")"
	}
	switch {
	case d.Kind == trash.Dropped && d.Status == string(trash.Kept):
		return "Noted that the table was " + d.Reason
	case d.Kind == trash.Dropped:
		return "Dropped the table, and put its " + files + " in the trash"
	case d.Kind == trash.Snapshots:
		return fmt.Sprintf("Expired %d of the table's snapshots, and put %s in the trash", len(d.SnapshotIDs), files)
	}
	return fmt.Sprintf("Put %s in the trash: %s", files, d.Reason)
}

// changesOf says which values differ between two JSON objects, by their dotted names.
func changesOf(before, after []byte) (changes []string) {
	was, now := map[string]string{}, map[string]string{}
	flatten("", before, was)
	flatten("", after, now)
	names := maps.Clone(was)
	maps.Copy(names, now)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		switch {
		case was[name] == now[name]:
		case was[name] == "":
			changes = append(changes, fmt.Sprintf("%s is now %s", name, now[name]))
		case now[name] == "":
			changes = append(changes, fmt.Sprintf("%s was %s, and is removed", name, was[name]))
		default:
			changes = append(changes, fmt.Sprintf("%s was %s, and is now %s", name, was[name], now[name]))
		}
	}
	return changes
}

func flatten(name string, value json.RawMessage, into map[string]string) {
	var fields map[string]json.RawMessage
	var items []string
	if json.Unmarshal(value, &items) == nil {
		into[name] = strings.Join(items, ", ")
	} else if json.Unmarshal(value, &fields) != nil {
		into[name] = strings.Trim(string(value), `"`)
	}
	for key, field := range fields {
		flatten(strings.TrimPrefix(name+"."+key, "."), field, into)
	}
}
