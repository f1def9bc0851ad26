package s3

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/sastrugi/sastrugi/internal/awsconf"
	"github.com/sastrugi/sastrugi/internal/remotesign"
)

const requesterPaysKey = "s3.requester-pays"

// Keys returns the properties that New reads.
func Keys() []string {
	return append(awsconf.Keys("s3"), "s3.path-style-access", "s3.sse.type", "s3.sse.key", "s3.sse.md5", "s3.max-requests-per-second",
		requesterPaysKey)
}

// New returns a store set up by Iceberg's s3.* properties. It makes no request.
func New(p map[string]string) (*Store, error) {
	cfg, err := awsconf.Load(context.Background(), "s3", p)
	if err != nil {
		return nil, err
	}
	sse, err := parseEncryption(p)
	if err != nil {
		return nil, err
	}
	client, err := newHTTPClient(cfg.HTTPClient, p["s3.max-requests-per-second"])
	if err != nil {
		return nil, err
	}
	return &Store{sse: sse, client: s3.NewFromConfig(cfg, func(o *s3.Options) {
		o.HTTPClient = client
		o.UsePathStyle = strings.EqualFold(p["s3.path-style-access"], "true")
		o.Retryer, o.RetryMaxAttempts = newRetryer(), 0
		if strings.EqualFold(p[requesterPaysKey], "true") {
			o.APIOptions = append(o.APIOptions, smithyhttp.SetHeaderValue("X-Amz-Request-Payer", "requester"))
		}
		// Uploads carry Content-MD5, which every S3 server checks, so a second digest of each byte would add nothing.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	})}, nil
}

// unsignedPayload leaves an upload's body out of its signature, which still covers the body's Content-MD5.
var unsignedPayload = s3.WithAPIOptions(v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware)

// encryption is the server-side encryption fields of a request.
type encryption struct {
	kind   types.ServerSideEncryption
	kmsKey *string
	// These three are for a key of the customer's, and go on reads too.
	algorithm, key, keyMD5 *string
}

func parseEncryption(p map[string]string) (encryption, error) {
	var kmsKey *string
	key := p["s3.sse.key"]
	if key != "" {
		kmsKey = &key
	}
	switch kind := strings.ToLower(p["s3.sse.type"]); kind {
	case "", "none":
		if key != "" {
			return encryption{}, errors.New("s3.sse.key is set but would not be used; set s3.sse.type to kms, dsse-kms or custom")
		}
		return encryption{}, nil
	case "s3":
		return encryption{kind: types.ServerSideEncryptionAes256}, nil
	case "kms":
		return encryption{kind: types.ServerSideEncryptionAwsKms, kmsKey: kmsKey}, nil
	case "dsse-kms":
		return encryption{kind: types.ServerSideEncryptionAwsKmsDsse, kmsKey: kmsKey}, nil
	case "custom":
		raw, err := base64.StdEncoding.DecodeString(key)
		if err != nil || len(raw) != 32 {
			return encryption{}, errors.New("s3.sse.key must be 32 bytes in base64 when s3.sse.type is custom")
		}
		return encryption{algorithm: aws.String("AES256"), key: &key, keyMD5: contentMD5(raw)}, nil
	default:
		return encryption{}, fmt.Errorf("s3.sse.type is %q; want none, s3, kms, dsse-kms or custom", kind)
	}
}

func contentMD5(data []byte) *string {
	sum := md5.Sum(data)
	return aws.String(base64.StdEncoding.EncodeToString(sum[:]))
}

// Vended returns a store like s that uses the credentials which a catalog handed out for one table, and the
// catalog's endpoint, region and encryption where own, the properties that s was made from, sets none.
// renew fetches the table's properties afresh, and is called shortly before the credentials expire.
func (s *Store) Vended(own, vended map[string]string, renew func(context.Context) (map[string]string, error)) (*Store, error) {
	sse := s.sse
	if own["s3.sse.type"] == "" {
		var err error
		if sse, err = parseEncryption(vended); err != nil {
			return nil, err
		}
	}
	return &Store{sse: sse, client: s3.New(s.client.Options(), func(o *s3.Options) {
		if endpoint := vended["s3.endpoint"]; endpoint != "" && own["s3.endpoint"] == "" {
			o.BaseEndpoint = &endpoint
		}
		if style := vended["s3.path-style-access"]; style != "" && own["s3.path-style-access"] == "" {
			o.UsePathStyle = strings.EqualFold(style, "true")
		}
		for _, key := range []string{"client.region", "s3.region"} {
			if vended[key] != "" && own["s3.region"]+own["client.region"] == "" {
				o.Region = vended[key]
			}
		}
		if vended["s3.access-key-id"] != "" {
			keys := aws.NewCredentialsCache(&vendedCredentials{first: vendedKeys(vended), renew: renew},
				func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = time.Minute })
			o.Credentials, o.APIOptions = keys, append(o.APIOptions, renewWhenRejected(keys))
		}
		if vended[remotesign.EnabledKey] == "true" {
			signRemotely(o)
		}
	})}, nil
}

// renewWhenRejected sends a request once more, with fresh keys, if the store finds that they have expired before
// the time that the catalog gave. The reply to a HEAD has no body, and so says only "BadRequest".
func renewWhenRejected(keys *aws.CredentialsCache) func(*middleware.Stack) error {
	renew := middleware.FinalizeMiddlewareFunc("RenewKeys", func(
		ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler,
	) (middleware.FinalizeOutput, middleware.Metadata, error) {
		out, metadata, err := next.HandleFinalize(ctx, in)
		refusal, refused := errors.AsType[smithy.APIError](err)
		if !refused || !slices.Contains([]string{"ExpiredToken", "InvalidAccessKeyId", "BadRequest"}, refusal.ErrorCode()) {
			return out, metadata, err
		}
		keys.Invalidate()
		if err := in.Request.(*smithyhttp.Request).RewindStream(); err != nil {
			return out, metadata, err
		}
		return next.HandleFinalize(ctx, in)
	})
	return func(stack *middleware.Stack) error { return stack.Finalize.Add(renew, middleware.Before) }
}

// vendedCredentials is called by a credentials cache, and so never concurrently.
type vendedCredentials struct {
	first aws.Credentials
	used  bool
	renew func(context.Context) (map[string]string, error)
}

func (v *vendedCredentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
	if !v.used && !v.first.Expired() {
		v.used = true
		return v.first, nil
	}
	p, err := v.renew(ctx)
	if err != nil {
		return aws.Credentials{}, fmt.Errorf("renew the catalog's storage credentials: %w", err)
	}
	return vendedKeys(p), nil
}

func vendedKeys(p map[string]string) aws.Credentials {
	keys := aws.Credentials{AccessKeyID: p["s3.access-key-id"], SecretAccessKey: p["s3.secret-access-key"], SessionToken: p["s3.session-token"]}
	if ms, err := strconv.ParseInt(p["s3.session-token-expires-at-ms"], 10, 64); err == nil {
		keys.CanExpire, keys.Expires = true, time.UnixMilli(ms)
	} else if keys.SessionToken != "" { // the shortest that a session can last is 15 minutes
		keys.CanExpire, keys.Expires = true, time.Now().Add(10*time.Minute)
	}
	return keys
}
