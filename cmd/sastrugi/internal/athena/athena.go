// Package athena fetches past queries through Athena's API.
package athena

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	sdk "github.com/aws/aws-sdk-go-v2/service/athena"

	"github.com/sastrugi/sastrugi/internal/awsconf"
	"github.com/sastrugi/sastrugi/internal/stall"
)

const (
	// pageSize is the most ids that one call may list or ask about.
	pageSize = 50
	// attempts is generous, since these calls have a low quota and a long history takes thousands.
	attempts = 10
)

// History says which queries to fetch. The region and the credentials come from AWS's standard settings.
type History struct {
	WorkGroups []string  // all if empty
	Since      time.Time // if not zero, older queries are left out
}

// Export writes one QueryExecution of the API on each line. It starts no query, so it costs nothing.
func (h History) Export(ctx context.Context, w io.Writer) error {
	cfg, err := awsconf.Load(ctx, "athena", nil)
	if err != nil {
		return err
	}
	if base, ok := cfg.HTTPClient.(*awshttp.BuildableClient); ok { // every reply is short
		cfg.HTTPClient = base.WithTimeout(stall.Limit())
	}
	client := sdk.NewFromConfig(cfg, func(o *sdk.Options) { o.RetryMaxAttempts = attempts })
	groups := h.WorkGroups
	if len(groups) == 0 {
		if groups, err = workGroups(ctx, client); err != nil {
			return fmt.Errorf("list the workgroups in %s, which --workgroup would spare: %w", cfg.Region, err)
		}
	}
	for _, group := range groups {
		if err := h.exportGroup(ctx, client, group, json.NewEncoder(w)); err != nil {
			return fmt.Errorf("workgroup %s in %s: %w", group, cfg.Region, err)
		}
	}
	return nil
}

func workGroups(ctx context.Context, client *sdk.Client) (names []string, err error) {
	for pages := sdk.NewListWorkGroupsPaginator(client, &sdk.ListWorkGroupsInput{}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, group := range page.WorkGroups {
			// A workgroup for Spark has no queries, and refuses to list them.
			if v := group.EngineVersion; v == nil || !strings.Contains(aws.ToString(v.EffectiveEngineVersion), "Spark") {
				names = append(names, aws.ToString(group.Name))
			}
		}
	}
	return names, nil
}

// exportGroup stops at the first page that holds only old queries, since Athena lists the newest first.
func (h History) exportGroup(ctx context.Context, client *sdk.Client, group string, out *json.Encoder) error {
	input := &sdk.ListQueryExecutionsInput{WorkGroup: &group, MaxResults: aws.Int32(pageSize)}
	for pages := sdk.NewListQueryExecutionsPaginator(client, input); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return err
		}
		if len(page.QueryExecutionIds) == 0 {
			continue
		}
		batch, err := client.BatchGetQueryExecution(ctx, &sdk.BatchGetQueryExecutionInput{QueryExecutionIds: page.QueryExecutionIds})
		if err != nil {
			return err
		}
		var records []any
		for _, e := range batch.QueryExecutions {
			if e.Status == nil || e.Status.SubmissionDateTime == nil || !e.Status.SubmissionDateTime.Before(h.Since) {
				records = append(records, e)
			}
		}
		for _, unprocessed := range batch.UnprocessedQueryExecutionIds { // the import counts them as rejected
			records = append(records, unprocessed)
		}
		if len(records) == 0 {
			return nil
		}
		for _, record := range records {
			if err := out.Encode(record); err != nil {
				return err
			}
		}
	}
	return nil
}
