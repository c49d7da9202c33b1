package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"regexp"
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
)

// backOff returns how long to wait after a failed attempt: exponential backoff with jitter. The default of twelve
// attempts outlasts an outage of about half a minute.
func backOff(attempt int, _ error) (time.Duration, error) {
	longest := min(25*time.Millisecond<<min(attempt, 10), 10*time.Second)
	return longest/2 + rand.N(longest/2), nil
}

// newRetryer returns the SDK's standard retry policy, without its rate limit, and extended to a few more transient
// failures.
func newRetryer(attempts int) aws.Retryer {
	return retry.NewStandard(func(options *retry.StandardOptions) {
		options.MaxAttempts = attempts
		options.RateLimiter = ratelimit.None
		options.Backoff = retry.BackoffDelayerFunc(backOff)
		// S3 answers 409 Conflict if two conditional writes of one key overlap. A retry learns which write won.
		statuses := map[int]struct{}{http.StatusConflict: {}, http.StatusTooManyRequests: {}}
		options.Retryables = append(options.Retryables,
			retry.RetryableHTTPStatusCode{Codes: statuses},
			retry.RetryableErrorCode{Codes: map[string]struct{}{gatewayNotFound: {}}},
			retry.IsErrorRetryableFunc(func(err error) aws.Ternary {
				if errors.As(err, new(*smithy.DeserializationError)) || errors.Is(err, io.ErrUnexpectedEOF) {
					return aws.TrueTernary // The reply was cut short.
				}
				return aws.UnknownTernary
			}))
	})
}

// connect creates the S3 client. It reads the environment and AWS's configuration files. Credentials are not fetched
// until the first request.
func (s *s3Store) connect() error {
	awsConfig, err := config.LoadDefaultConfig(context.Background(),
		config.WithLogger(logging.Nop{}),
		config.WithRegion(s.region),
		config.WithDefaultRegion("us-east-1"),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(s.timeout)))
	if err != nil {
		return fmt.Errorf("the AWS configuration cannot be read: %w", err)
	}
	if s.accessKey != "" {
		awsConfig.Credentials = credentials.NewStaticCredentialsProvider(s.accessKey, s.secretKey, s.token)
	}
	if s.role.arn != "" {
		awsConfig.Credentials = s.role.assume(awsConfig)
	}
	if s.checksum == "" && asksForChecksums(awsConfig) {
		s.checksum = types.ChecksumAlgorithmCrc32
	}
	s.client = s3.NewFromConfig(awsConfig, func(client *s3.Options) {
		s.configureEndpoint(client)
		client.Credentials = s.rememberCredentials(awsConfig.Credentials)
		client.Retryer = newRetryer(s.attempts)
		client.RetryMaxAttempts = 0
		// Many S3-compatible stores refuse the SDK's default checksums. Signatures and TLS already protect the bytes.
		client.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		client.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	})
	return nil
}

// configureEndpoint sets the client's endpoint and region, and whether the bucket is named in the host or in the path.
func (s *s3Store) configureEndpoint(client *s3.Options) {
	endpoint := cmp.Or(s.endpoint, aws.ToString(client.BaseEndpoint))
	client.UsePathStyle = s.pathStyle
	parsed, err := url.Parse(endpoint)
	switch {
	case endpoint == "" || err != nil:
		// The SDK chooses the endpoint and the region.
	case endpoint == "https://s3.amazonaws.com":
		// This endpoint stands for all of Amazon's regions, so the client may pick the endpoint of the right region.
		client.BaseEndpoint = nil
	default:
		client.BaseEndpoint = &endpoint
		client.Region = cmp.Or(s.region, regionOfHost(parsed.Hostname()), client.Region)
		// A host without a dot, such as localhost, has no subdomain for each bucket, so the bucket goes in the path.
		client.UsePathStyle = s.pathStyle || !strings.Contains(parsed.Hostname(), ".")
	}
}

var amazonHost = regexp.MustCompile(`[.-]([a-z]{2}(?:-gov)?-[a-z]+-\d+)\.(?:vpce\.)?amazonaws\.com(?:\.cn)?$`)

// regionOfHost returns the region in an Amazon host name such as s3.eu-west-1.amazonaws.com, or "" for other hosts.
func regionOfHost(host string) string {
	if match := amazonHost.FindStringSubmatch(host); match != nil {
		return match[1]
	}
	return ""
}

// asksForChecksums reports whether the user's AWS configuration explicitly turns request checksums on.
func asksForChecksums(awsConfig aws.Config) bool {
	var asked aws.RequestChecksumCalculation
	for _, source := range awsConfig.ConfigSources {
		switch source := source.(type) {
		case config.EnvConfig:
			asked = cmp.Or(asked, source.RequestChecksumCalculation)
		case config.SharedConfig:
			asked = cmp.Or(asked, source.RequestChecksumCalculation)
		}
	}
	return asked == aws.RequestChecksumCalculationWhenSupported
}

// assume returns a provider of the role's credentials. The provider calls AWS STS, signing with the credentials in
// awsConfig.
func (r roleOptions) assume(awsConfig aws.Config) aws.CredentialsProvider {
	service := sts.NewFromConfig(awsConfig, func(client *sts.Options) {
		if endpoint, err := url.Parse(r.endpoint); r.endpoint != "" && err == nil {
			client.BaseEndpoint = &r.endpoint
			client.Region = cmp.Or(regionOfHost(endpoint.Hostname()), client.Region)
		}
		client.Region = cmp.Or(r.region, client.Region)
	})
	return aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(service, r.arn, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName = r.session
		o.Duration = r.duration
		if r.externalID != "" {
			o.ExternalID = &r.externalID
		}
	}))
}

// rememberCredentials wraps a provider, so that lastCredentials always holds what the provider last returned.
func (s *s3Store) rememberCredentials(provider aws.CredentialsProvider) aws.CredentialsProvider {
	return aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		keys, err := provider.Retrieve(ctx)
		if err == nil {
			s.lastCredentials.Store(&keys)
		}
		return keys, err
	})
}
