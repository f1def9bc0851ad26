// Package awsconf builds the AWS settings that the S3 store and the Glue catalog share from Iceberg's properties.
package awsconf

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/sastrugi/sastrugi/internal/stall"
)

// Keys returns the properties that Load reads for a service such as "s3".
func Keys(service string) []string {
	return []string{
		service + ".region", service + ".endpoint", service + ".access-key-id", service + ".secret-access-key", service + ".session-token",
		"client.region", "client.profile", "client.assume-role.arn", "client.assume-role.external-id",
	}
}

// Load gives the keys in the properties if there are any, and otherwise AWS's standard chain. It makes no request.
func Load(ctx context.Context, service string, p map[string]string) (aws.Config, error) {
	options := []func(*config.LoadOptions) error{
		config.WithRegion(cmp.Or(p[service+".region"], p["client.region"])),
		config.WithDefaultRegion("us-east-1"),
		config.WithSharedConfigProfile(p["client.profile"]),
		// The SDK fetches keys apart from any caller's context, and every later caller waits for that one fetch.
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(stall.Limit())),
	}
	id, secret := p[service+".access-key-id"], p[service+".secret-access-key"]
	if (id == "") != (secret == "") {
		return aws.Config{}, fmt.Errorf("set both %[1]s.access-key-id and %[1]s.secret-access-key, or neither", service)
	}
	if id != "" {
		options = append(options, config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(id, secret, p[service+".session-token"])))
	}
	cfg, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return aws.Config{}, fmt.Errorf("AWS settings: %w", err)
	}
	if role := p["client.assume-role.arn"]; role != "" {
		provider := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), role, func(o *stscreds.AssumeRoleOptions) {
			o.RoleSessionName, o.Duration = "sastrugi", time.Hour
			if id := p["client.assume-role.external-id"]; id != "" {
				o.ExternalID = &id
			}
		})
		cfg.Credentials = aws.NewCredentialsCache(provider)
	}
	cfg.Credentials = bounded{cfg.Credentials}
	if client, ok := cfg.HTTPClient.(*awshttp.BuildableClient); ok { // a transfer may take any time
		cfg.HTTPClient = client.WithTimeout(0)
	}
	if endpoint := p[service+".endpoint"]; endpoint != "" {
		cfg.BaseEndpoint = &endpoint
	}
	return cfg, nil
}

// bounded ends the wait for keys, such as those of a role, at the limit on stalls.
type bounded struct{ aws.CredentialsProvider }

func (b bounded) Retrieve(ctx context.Context) (keys aws.Credentials, err error) {
	err = stall.Bound(ctx, func(ctx context.Context) (err error) {
		keys, err = b.CredentialsProvider.Retrieve(ctx)
		return err
	})
	return keys, err
}

// Forget drops the keys that a configuration from Load has fetched, so that its next request fetches new ones.
func Forget(cfg aws.Config) {
	provider, _ := cfg.Credentials.(bounded)
	if cache, ok := provider.CredentialsProvider.(*aws.CredentialsCache); ok {
		cache.Invalidate()
	}
}
