package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"

	"merger/internal/option"
)

// s3Options are Paimon's, which are Hadoop's under a shorter prefix.
type s3Options struct {
	endpoint, region            string
	accessKey, secretKey, token string
	role                        string
	pathStyle                   bool
	encryption                  types.ServerSideEncryption
	encryptionKey               *string
	attempts                    int
	timeout                     time.Duration
}

// spelling returns whichever of an option's names is set, under any of Paimon's prefixes.
func spelling(r *option.Reader, names ...string) string {
	found := "s3." + names[0]
	for _, prefix := range []string{"fs.s3a.", "s3a.", "s3."} {
		for _, name := range names {
			if r.Has(prefix + name) {
				found = prefix + name
			}
		}
	}
	return found
}

func readS3Options(r *option.Reader) s3Options {
	text := func(names ...string) string { return strings.TrimSpace(r.String(spelling(r, names...), "")) }
	o := s3Options{
		endpoint: text("endpoint"), region: text("region", "endpoint.region"), role: text("assumed.role.arn"),
		accessKey: text("access-key", "access.key"), secretKey: text("secret-key", "secret.key"),
		token:     text("session.token", "session-token", "security-token", "security.token"),
		pathStyle: r.Bool(spelling(r, "path.style.access", "path-style-access")),
		attempts:  int(r.Int(spelling(r, "attempts.maximum"), 12, 1, 1000)),
		timeout:   r.Duration(spelling(r, "connection.timeout"), time.Minute),
	}
	if (o.accessKey == "") != (o.secretKey == "") {
		r.Reject("give both, or neither to use the AWS credential chain", "only one of 's3.access-key' and 's3.secret-key' is set")
	}
	scheme := map[string]string{"true": "https://", "false": "http://"}[r.Enum(spelling(r, "connection.ssl.enabled"), "true", "false")]
	if o.endpoint != "" && !strings.Contains(o.endpoint, "://") {
		o.endpoint = scheme + o.endpoint
	}
	if u, err := url.Parse(o.endpoint); o.endpoint != "" && (err != nil || u.User != nil || u.Host == "" || !strings.HasPrefix(u.Scheme, "http")) {
		r.Fail(spelling(r, "endpoint"), "write it as https://host:port, with no login", "is not an HTTP address")
	}
	switch r.Enum(spelling(r, "encryption.algorithm", "server-side-encryption-algorithm"), "", "AES256", "SSE-KMS") {
	case "AES256":
		o.encryption = types.ServerSideEncryptionAes256
	case "SSE-KMS":
		o.encryption = types.ServerSideEncryptionAwsKms
		if key := text("encryption.key", "server-side-encryption.key"); key != "" {
			o.encryptionKey = &key
		}
	}
	return o
}

// backOff returns the wait after a failed attempt. Twelve attempts ride out about half a minute.
func backOff(attempt int, _ error) (time.Duration, error) {
	longest := min(25*time.Millisecond<<min(attempt, 10), 10*time.Second)
	return longest/2 + rand.N(longest/2), nil
}

// newClient reads the environment and AWS's own files. It asks for no credentials yet.
func (o s3Options) newClient() (*s3.Client, error) {
	retryer := retry.NewStandard(func(s *retry.StandardOptions) {
		s.MaxAttempts, s.RateLimiter, s.Backoff = o.attempts, ratelimit.None, retry.BackoffDelayerFunc(backOff)
		// 409 answers two conditional writes that overlap. The next attempt learns which has won.
		s.Retryables = append(s.Retryables, retry.RetryableHTTPStatusCode{Codes: map[int]struct{}{http.StatusConflict: {}, http.StatusTooManyRequests: {}}})
		s.Retryables = append(s.Retryables, retry.IsErrorRetryableFunc(func(err error) aws.Ternary {
			if errors.As(err, new(*smithy.DeserializationError)) {
				return aws.TrueTernary // The reply broke off.
			}
			return aws.UnknownTernary
		}))
	})
	c, err := config.LoadDefaultConfig(context.Background(), config.WithLogger(logging.Nop{}), config.WithRegion(o.region),
		config.WithDefaultRegion("us-east-1"), config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(o.timeout)))
	if err != nil {
		return nil, fmt.Errorf("the AWS configuration cannot be read: %w", err)
	}
	if o.accessKey != "" {
		c.Credentials = credentials.NewStaticCredentialsProvider(o.accessKey, o.secretKey, o.token)
	}
	if o.role != "" {
		c.Credentials = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(c), o.role))
	}
	return s3.NewFromConfig(c, func(client *s3.Options) {
		if o.endpoint != "" {
			client.BaseEndpoint = &o.endpoint
		}
		// A host such as localhost has no subdomain for each bucket.
		endpoint, err := url.Parse(aws.ToString(client.BaseEndpoint))
		client.UsePathStyle = o.pathStyle || (err == nil && endpoint.Host != "" && !strings.Contains(endpoint.Hostname(), "."))
		client.Retryer, client.RetryMaxAttempts = retryer, 0
		// Many stores other than Amazon's refuse the newer checksums. Signatures and TLS already cover the bytes.
		client.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		client.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	}), nil
}

var s3Hints = map[string]string{
	"NoSuchBucket":                 "create the bucket, or correct its name",
	"InvalidAccessKeyId":           "check 's3.access-key', or the AWS credentials",
	"SignatureDoesNotMatch":        "check 's3.secret-key', or the AWS credentials",
	"ExpiredToken":                 "renew the AWS credentials",
	"AccessDenied":                 "check the credentials, and that they may list the bucket and get, put and delete objects",
	"PermanentRedirect":            "set 's3.region' to the bucket's",
	"AuthorizationHeaderMalformed": "set 's3.region' to the bucket's",
	"NotImplemented":               "use a store that has conditional writes (If-None-Match)",
}

func errorCode(err error) string {
	if reply, is := errors.AsType[smithy.APIError](err); is {
		return reply.ErrorCode()
	}
	return ""
}

// explain names the object and the way out, and turns S3's codes into those of a file system.
func (b *bucket) explain(verb, name string, err error) error {
	switch code := errorCode(err); {
	case err == nil:
		return nil
	case code == "NoSuchKey", code == "NotFound":
		err = fs.ErrNotExist
	case code == "PreconditionFailed":
		err = fs.ErrExist
	case code != "":
		// The store's own message can quote the request, and with it the access key.
		err = fmt.Errorf("the store answers %s; %s", code, cmp.Or(s3Hints[code], "check the store, and start again"))
	case strings.Contains(err.Error(), "get credentials"):
		err = fmt.Errorf("there are no credentials; set 's3.access-key' and 's3.secret-key', or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY: %w", err)
	case !errors.Is(err, context.Canceled) && !errors.As(err, new(*os.PathError)):
		err = fmt.Errorf("check 's3.endpoint' and the network: %w", err)
	}
	return fmt.Errorf("%s %s: %w", verb, b.Location(name), err)
}
