package storage

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"merger/internal/base/option"
)

const (
	testAccessKey = "lake-writer"
	testSecretKey = "hunter2"
)

// openTestBucket opens s3://lake/wh with static keys, and with none of the machine's AWS configuration.
func openTestBucket(t *testing.T, options map[string]string) (*s3Store, *option.Reader) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(t.TempDir(), "none"))
	t.Setenv("AWS_REGION", "us-east-1")
	all := map[string]string{"s3.access-key": testAccessKey, "s3.secret-key": testSecretKey}
	maps.Copy(all, options)
	r := option.NewReader(all)
	store, err := Open("s3://lake/wh", r)
	if err != nil {
		t.Fatal(err)
	}
	return store.(*s3Store), r
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func bucketServedBy(t *testing.T, handler http.HandlerFunc) *s3Store {
	s, _ := openTestBucket(t, map[string]string{"s3.endpoint": serve(t, handler), "s3.attempts.maximum": "2"})
	return s
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, message)
}

func expectError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want %q in it", err, phrase)
		}
	}
}

func TestOnlyNoSuchKeyMeansMissing(t *testing.T) {
	bodies := []string{
		"", "404 page not found", "<html><body><h1>404 Not Found</h1></body></html>", `{"message":"no route"}`,
	}
	for _, body := range bodies {
		var requests atomic.Int32
		s := bucketServedBy(t, func(w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			w.WriteHeader(http.StatusNotFound)
			fmt.Fprint(w, body)
		})
		if _, err := s.Open(t.Context(), "file"); err == nil || errors.Is(err, fs.ErrNotExist) || requests.Load() != 2 {
			t.Errorf("a 404 with %q: got %v after %d requests", body, err, requests.Load())
		}
	}
	s := bucketServedBy(t, func(w http.ResponseWriter, _ *http.Request) {
		refuse(w, http.StatusNotFound, "NoSuchKey", "")
	})
	if _, err := s.Open(t.Context(), "file"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestAReplyThatIsNoWholeListingIsRefused(t *testing.T) {
	const start = "<ListBucketResult><Name>lake</Name><Contents><Key>wh/tag/tag-a</Key></Contents>"
	const withoutNextPage = start + "<IsTruncated>true</IsTruncated></ListBucketResult>"
	for _, body := range []string{"", "OK", "<html><body>Welcome</body></html>", start, withoutNextPage} {
		s := bucketServedBy(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
		if names, err := s.List(t.Context(), "tag"); err == nil {
			t.Errorf("%q is taken for the listing %v", body, names)
		}
	}
}

func TestErrorHasTheStoresMessageAndNoKeys(t *testing.T) {
	s := bucketServedBy(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Amz-Request-Id", "4442587FB7D0A2F9")
		message := testAccessKey + " may not kms:GenerateDataKey: " + r.Header.Get("Authorization")
		refuse(w, http.StatusForbidden, "AccessDenied", message)
	})
	err := s.Replace(t.Context(), "file", nil)
	expectError(t, err, "AccessDenied", "may not kms:GenerateDataKey", "4442587FB7D0A2F9", "s3://lake/wh/file")
	if text := fmt.Sprint(err); strings.Contains(text, testAccessKey) || strings.Contains(text, "Signature=") {
		t.Errorf("the error shows a key: %v", err)
	}
}

func TestRegionComesFromTheEndpoint(t *testing.T) {
	for endpoint, want := range map[string]string{
		"s3.eu-central-1.amazonaws.com":                     "eu-central-1",
		"https://s3-us-west-2.amazonaws.com":                "us-west-2",
		"s3.dualstack.ap-southeast-1.amazonaws.com":         "ap-southeast-1",
		"s3-fips.us-gov-west-1.amazonaws.com":               "us-gov-west-1",
		"s3.cn-northwest-1.amazonaws.com.cn":                "cn-northwest-1",
		"bucket.vpce-1a2b.s3.eu-west-3.vpce.amazonaws.com/": "eu-west-3",
		"s3.amazonaws.com":                                  "us-east-1",
		"http://minio:9000":                                 "us-east-1",
	} {
		// Opening sends no request.
		if s, _ := openTestBucket(t, map[string]string{"s3.endpoint": endpoint}); s.currentRegion() != want {
			t.Errorf("%s: got %s, want %s", endpoint, s.currentRegion(), want)
		}
	}
}

func TestBucketIsFollowedToItsRegion(t *testing.T) {
	// Whether the refusal itself names the region, by error code. Otherwise only HeadBucket's reply does.
	cases := map[string]bool{"AuthorizationHeaderMalformed": true, "IllegalLocationConstraintException": false}
	for code, namesRegion := range cases {
		var refusals atomic.Int32
		s := bucketServedBy(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if strings.Contains(r.Header.Get("Authorization"), "/eu-south-1/") && string(body) == "data" {
				return
			}
			if namesRegion || r.Method == http.MethodHead {
				w.Header().Set("X-Amz-Bucket-Region", "eu-south-1")
			}
			if r.Method == http.MethodPut {
				refusals.Add(1)
			}
			refuse(w, http.StatusBadRequest, code, "")
		})
		err := errors.Join(s.Replace(t.Context(), "a", []byte("data")), s.Replace(t.Context(), "b", []byte("data")))
		if err != nil || refusals.Load() != 1 {
			t.Errorf("%s: got %v after %d refusals", code, err, refusals.Load())
		}
	}
}

func TestChecksumsCanBeTurnedOn(t *testing.T) {
	endpoint := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Amz-Checksum-Crc32") == "" {
			const message = "Missing required header: Content-MD5 or x-amz-checksum-*"
			refuse(w, http.StatusBadRequest, "InvalidRequest", message)
		}
	})
	write := func(algorithm string) error {
		s, _ := openTestBucket(t, map[string]string{"s3.endpoint": endpoint, "s3.create.checksum.algorithm": algorithm})
		return WriteFile(t.Context(), s, "file", []byte("data"))
	}
	t.Setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "")
	expectError(t, write("NONE"), "'s3.create.checksum.algorithm'")
	if err := write("crc32"); err != nil {
		t.Errorf("with the option: %v", err)
	}
	t.Setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "when_supported")
	if err := write("NONE"); err != nil {
		t.Errorf("with AWS's variable: %v", err)
	}
}

func TestRoleIsAssumedWithItsExternalID(t *testing.T) {
	endpoint := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.FormValue("ExternalId") == "tenant-7" && r.FormValue("RoleSessionName") == "ingest":
			fmt.Fprint(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>role-key</AccessKeyId>
				<SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>
				<Expiration>2999-01-01T00:00:00Z</Expiration>
				</Credentials></AssumeRoleResult></AssumeRoleResponse>`)
		case !strings.Contains(r.Header.Get("Authorization"), "role-key"):
			refuse(w, http.StatusForbidden, "AccessDenied", "")
		}
	})
	s, _ := openTestBucket(t, map[string]string{
		"s3.endpoint": endpoint, "s3.assumed.role.sts.endpoint": endpoint,
		"s3.assumed.role.arn":         "arn:aws:iam::123456789012:role/lake",
		"s3.assumed.role.external.id": "tenant-7", "s3.assumed.role.session.name": "ingest",
	})
	if err := s.Replace(t.Context(), "file", nil); err != nil {
		t.Error(err)
	}
}

func TestOptionsOfOneBucketOutrankTheOthers(t *testing.T) {
	s, r := openTestBucket(t, map[string]string{
		"s3.endpoint":                  "http://all",
		"fs.s3a.bucket.lake.endpoint":  "http://lake",
		"fs.s3a.bucket.other.endpoint": "http://other",
	})
	if s.endpoint != "http://lake" || r.Err() != nil || len(r.UnaskedKeys()) > 0 {
		t.Errorf("got %s, %v, and the unused %v", s.endpoint, r.Err(), r.UnaskedKeys())
	}
}

func TestOptionsAreObeyedOrRefused(t *testing.T) {
	for key, text := range map[string]string{
		"s3.proxy.host": "proxy", "fs.s3a.bucket.lake.proxy.port": "3128", "s3.signing-algorithm": "S3SignerType",
		"s3.acl.default": "BucketOwnerFullControl", "s3.requester.pays.enabled": "true", "s3.endpoint.fips": "true",
		"s3.encryption.key": "key", "s3.encryption.context": "a=b", "s3a.encryption.algorithm": "CSE-KMS",
		"hadoop.fs.s3a.assumed.role.policy": "{}",
		"s3.aws.credentials.provider":       "com.example.VaultCredentialsProvider",
		"fs.s3a.aws.credentials.provider":   "org.apache.hadoop.fs.s3a.auth.AssumedRoleCredentialProvider",
	} {
		_, r := openTestBucket(t, map[string]string{key: text})
		expectError(t, r.Err(), "'"+key+"'")
	}
	_, r := openTestBucket(t, map[string]string{
		"s3.connection.maximum": "100", "fs.s3a.fast.upload": "true",
		"fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider, " +
			"com.amazonaws.auth.DefaultAWSCredentialsProviderChain",
	})
	if r.Err() != nil || !slices.Equal(r.UnaskedKeys(), []string{"fs.s3a.fast.upload", "s3.connection.maximum"}) {
		t.Errorf("got %v, and the unused %v", r.Err(), r.UnaskedKeys())
	}
}

func TestAnOutageIsLoggedWhileItLasts(t *testing.T) {
	core, logs := observer.New(zap.WarnLevel)
	defer zap.ReplaceGlobals(zap.New(core))()
	s, _ := openTestBucket(t, map[string]string{"s3.endpoint": serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if logs.Len() == 0 {
			refuse(w, http.StatusServiceUnavailable, "SlowDown", "")
		}
	})})
	if err := s.Replace(t.Context(), "file", nil); err != nil || logs.Len() != 1 {
		t.Fatalf("got %v, and the warnings %v", err, logs.All())
	}
	fields := fmt.Sprint(logs.All()[0].ContextMap())
	if !strings.Contains(fields, "SlowDown") || !strings.Contains(fields, "s3://lake/wh") {
		t.Errorf("the warning has %s", fields)
	}
}

func TestLocateReachesTheWholeBucket(t *testing.T) {
	s, _ := openTestBucket(t, nil)
	store, name, err := Locate(s, "s3a://lake/indexes/a")
	if err != nil || store.Location(name) != "s3://lake/indexes/a" {
		t.Errorf("got %s, %v", name, err)
	}
	_, _, err = Locate(s, "s3://lake2/a")
	expectError(t, err, "s3://lake2/a")
}
