//go:build interop

package interop

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/sastrugi/sastrugi/internal/config"
	"github.com/sastrugi/sastrugi/internal/testing/badnet"
	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/lake/storage/stores"
)

// badnetStore runs the checks of a bad network, and of a store that throttles and refuses.
func badnetStore(t *testing.T, dir string, properties map[string]string, dialect badnet.StoreDialect) {
	open := func(address string) *stores.Router {
		changed := maps.Clone(properties)
		changed[dialect.Endpoint] = address
		warehouse, err := stores.NewWarehouse(dir, changed)
		backendsMust(t, err)
		return stores.NewRouter(warehouse, nil)
	}
	t.Run("BadNetwork", func(t *testing.T) {
		proxy, address := badnet.Front(t, properties[dialect.Endpoint])
		proxy.CheckStore(t, open(address), storage.Join(dir, "network"))
	})
	t.Run("Refusals", func(t *testing.T) {
		gate, address := badnet.NewGate(t, properties[dialect.Endpoint])
		gate.CheckStore(t, open(address), storage.Join(dir, "refusals"), dialect)
	})
}

// badnetS3 hands out the session keys of MinIO's own token service, which MinIO verifies.
func badnetS3(t *testing.T, server engines.S3Server) badnet.StoreDialect {
	tokens := sts.New(sts.Options{BaseEndpoint: &server.Endpoint, Region: server.Region,
		Credentials: credentials.NewStaticCredentialsProvider(server.AccessKey, server.SecretKey, "")})
	refusal := func(status int, code string) badnet.Reply {
		return badnet.Reply{Status: status, Body: "<Error><Code>" + code + "</Code></Error>"}
	}
	return badnet.StoreDialect{
		Endpoint: "s3.endpoint", Busy: refusal(503, "SlowDown"), Denied: refusal(403, "AccessDenied"), Expired: refusal(400, "ExpiredToken"),
		Vend: func() (map[string]string, string, error) {
			role, err := tokens.AssumeRole(t.Context(), &sts.AssumeRoleInput{
				RoleArn: new("arn:aws:iam::123456789012:role/any"), RoleSessionName: new("test")})
			if err != nil {
				return nil, "", err
			}
			keys := role.Credentials
			return map[string]string{"s3.access-key-id": *keys.AccessKeyId, "s3.secret-access-key": *keys.SecretAccessKey,
				"s3.session-token": *keys.SessionToken}, *keys.AccessKeyId, nil
		},
	}
}

// badnetAzure hands out SAS tokens, which Azurite verifies.
func badnetAzure(t *testing.T, properties map[string]string) badnet.StoreDialect {
	account := properties["adls.auth.shared-key.account.name"]
	key, err := container.NewSharedKeyCredential(account, properties["adls.auth.shared-key.account.key"])
	backendsMust(t, err)
	refusal := func(status int, code string) badnet.Reply {
		return badnet.Reply{Status: status, Header: map[string]string{"x-ms-error-code": code}}
	}
	expiry := time.Now().Add(time.Hour).UTC()
	return badnet.StoreDialect{
		Endpoint: "adls.endpoint", Busy: refusal(503, "ServerBusy"),
		Denied: refusal(403, "AuthorizationPermissionMismatch"), Expired: refusal(403, "AuthenticationFailed"),
		Vend: func() (map[string]string, string, error) {
			expiry = expiry.Add(time.Second) // so that each token is another
			token, err := sas.BlobSignatureValues{ContainerName: "lake", Permissions: "rcwdl", ExpiryTime: expiry}.SignWithSharedKey(key)
			return map[string]string{"adls.sas-token." + account: token.Encode()}, url.QueryEscape(token.Signature()), err
		},
	}
}

func badnetGCS() badnet.StoreDialect {
	return badnet.StoreDialect{
		Endpoint: "gcs.service.host", Busy: badnet.Reply{Status: 503}, Denied: badnet.Reply{Status: 403}, Expired: badnet.Reply{Status: 401},
		Vend: func() (map[string]string, string, error) {
			token := rand.Text()
			return map[string]string{"gcs.oauth2.token": token}, token, nil
		},
	}
}

// badnetCatalog runs the checks of a bad network on a catalog and, if it speaks HTTP, of one that throttles and refuses.
func badnetCatalog(t *testing.T, c config.Catalog) {
	server := cmp.Or(c.Properties["glue.endpoint"], c.URI.Reveal())
	through := func(address string) config.Catalog {
		changed := c
		changed.Properties = config.Properties{}
		maps.Copy(changed.Properties, c.Properties)
		if c.Type == "glue" {
			changed.Properties["glue.endpoint"] = address
		} else {
			changed.URI = config.Secret(address)
		}
		return changed
	}
	t.Run("BadNetwork", func(t *testing.T) {
		proxy, address := badnet.Front(t, server)
		proxy.CheckCatalog(t, "far", backendsOpen(t, "far", through(address)))
	})
	if !strings.HasPrefix(server, "http") {
		return
	}
	t.Run("Refusals", func(t *testing.T) {
		gate, address := badnet.NewGate(t, server)
		gated, dialect := through(address), badnet.REST
		if c.Type == "glue" {
			dialect = badnet.Glue
			gated.Properties["client.assume-role.arn"] = "arn:aws:iam::123456789012:role/any"
			gated.Warehouse = "file://" + t.TempDir() // the S3 server would not know the role's keys
			t.Setenv("AWS_ENDPOINT_URL_STS", gate.Issuer)
		} else {
			gated.Credential, gated.Properties["oauth2-server-uri"] = "id:secret", gate.Issuer
		}
		gate.CheckCatalog(t, "far", backendsOpen(t, "far", gated), dialect)
	})
}

func TestBackendsS3UploadInPartsLosesEachReply(t *testing.T) {
	server := engines.S3(t)
	proxy, address := badnet.Front(t, server.Endpoint)
	properties, dir := server.Properties(), server.Prefix(t)
	properties["s3.endpoint"] = address
	warehouse, err := stores.NewWarehouse(dir, properties)
	backendsMust(t, err)
	store, content := stores.NewRouter(warehouse, nil), make([]byte, 8<<20+1)
	for n, fired := 0, true; fired; n++ {
		path := storage.Join(dir, fmt.Sprint(n))
		proxy.Fail(badnet.Cut, n, 0)
		err := storage.WriteFile(t.Context(), store, path, content)
		fired = proxy.Clear()
		if info, statErr := store.Stat(t.Context(), path); err != nil || info.Size != int64(len(content)) {
			t.Fatalf("with reply %d lost: %v; the file has %d bytes, %v", n, err, info.Size, statErr)
		}
	}
}
