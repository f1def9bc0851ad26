package queue

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sastrugi/sastrugi/internal/state"
)

// partProgress is how finely a running part counts in its parent's progress.
const partProgress = 100

// Describe says of each job that waits for its parts what those are doing: their activity, progress and note.
func (q *Queue) Describe(ctx context.Context, jobs ...*Job) error {
	for _, job := range jobs {
		job.Activity = job.State
		if job.State != Waiting {
			continue
		}
		parts, err := state.All(ctx, q.db, scanPart, `SELECT id, state, done, total, note, error FROM jobs WHERE parent = ? ORDER BY id`, job.ID)
		if err == nil {
			err = q.Describe(ctx, parts...)
		}
		if err != nil {
			return err
		}
		job.sumUp(parts)
	}
	return nil
}

func scanPart(row state.Row) (*Job, error) {
	var j Job
	err := row.Scan(&j.ID, &j.State, &j.Done, &j.Total, &j.Note, &j.Error)
	return &j, err
}

func (j *Job) sumUp(parts []*Job) {
	j.Done, j.Total = 0, partProgress*int64(len(parts))
	finished := 0
	for _, part := range parts {
		if part.State.Finished() {
			finished++
			j.Done += partProgress
		} else if part.Total > 0 {
			j.Done += int64(partProgress * min(1, float64(part.Done)/float64(part.Total)))
		}
	}
	// A part that runs says most, then one that is held, since the others may be waiting behind it.
	for _, activity := range []State{Running, Paused, Queued} {
		if i := slices.IndexFunc(parts, func(part *Job) bool { return part.Activity == activity }); i >= 0 {
			j.Activity = activity
			j.Note = fmt.Sprintf("%d of %d parts done; %s", finished, len(parts), cmp.Or(parts[i].Note, "the next is "+string(activity)))
			if parts[i].Error != "" {
				j.Note += "; its last try failed: " + parts[i].Error
			}
			return
		}
	}
}

// ListByActivity is List for people: a job that waits for its parts is also listed under the state that they are in.
func (q *Queue) ListByActivity(ctx context.Context, f Filter) ([]*Job, error) {
	jobs, err := q.List(ctx, f)
	if err != nil {
		return nil, err
	}
	wanted := f.State
	if wanted == Running || wanted == Paused || wanted == Queued {
		f.State = Waiting
		parents, err := q.List(ctx, f)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, parents...)
	}
	if err := q.Describe(ctx, jobs...); err != nil {
		return nil, err
	}
	jobs = slices.DeleteFunc(jobs, func(j *Job) bool { return wanted != "" && j.State != wanted && j.Activity != wanted })
	slices.SortStableFunc(jobs, func(a, b *Job) int { return cmp.Compare(b.ID, a.ID) })
	jobs = slices.CompactFunc(jobs, func(a, b *Job) bool { return a.ID == b.ID }) // one may have begun to wait meanwhile
	if f.Limit > 0 {
		jobs = jobs[:min(len(jobs), f.Limit)]
	}
	return jobs, nil
}
