package storage

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
)

// s3Options holds the options of an S3 store. merger takes the same options as Paimon: those of Hadoop's S3A client,
// usually with the prefix "s3." in place of "fs.s3a.".
type s3Options struct {
	endpoint  string
	region    string
	accessKey string
	secretKey string
	// token is the session token of temporary credentials.
	token string
	role  roleOptions
	// pathStyle puts the bucket's name in the URL's path, and not in the host name.
	pathStyle     bool
	encryption    types.ServerSideEncryption
	encryptionKey *string
	// checksum is the algorithm of the checksum sent with each upload, or "" for none.
	checksum types.ChecksumAlgorithm
	// attempts is how many times a request is tried.
	attempts int
	// timeout limits one attempt.
	timeout time.Duration
}

// roleOptions describes an IAM role to assume.
type roleOptions struct {
	// arn names the role. If it is "", no role is assumed.
	arn        string
	externalID string
	session    string
	duration   time.Duration
	// endpoint is the endpoint of STS, the service that issues the role's credentials.
	endpoint string
	// region is the region of STS.
	region string
}

// s3Prefixes are the prefixes that an S3 option may have. If an option is given under two prefixes, the prefix that
// comes later in this list wins.
var s3Prefixes = []string{"hadoop.fs.s3a.", "fs.s3a.", "s3a.", "s3."}

// s3Reader reads the options for one S3 bucket, under any prefix.
type s3Reader struct {
	*option.Reader
	bucket string
}

// key returns the full key under which the user has set an option that has one or more names. As in Hadoop, a key for
// this bucket alone, such as fs.s3a.bucket.lake.endpoint, wins over a key for all buckets.
func (r s3Reader) key(names ...string) string {
	found := "s3." + names[0]
	for _, scope := range []string{"", "bucket." + r.bucket + "."} {
		for _, prefix := range s3Prefixes {
			for _, name := range names {
				if r.Has(prefix + scope + name) {
					found = prefix + scope + name
				}
			}
		}
	}
	return found
}

func (r s3Reader) text(names ...string) string {
	return strings.TrimSpace(r.String(r.key(names...), ""))
}

// address reads an option that holds an HTTP URL, or returns "" if it is not set. The argument scheme is the default
// for a URL that has none.
func (r s3Reader) address(name, scheme string) string {
	address := r.text(name)
	if address == "" {
		return ""
	}
	if !strings.Contains(address, "://") {
		address = scheme + "://" + address
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.User != nil || parsed.Host == "" || !strings.HasPrefix(parsed.Scheme, "http") {
		r.Fail(r.key(name), "write it as https://host:port, with no login", "is not an HTTP address")
	}
	return address
}

// readS3Options reads and checks the options for one S3 bucket. It records any error in the reader.
func readS3Options(options *option.Reader, bucket string) s3Options {
	r := s3Reader{options, bucket}
	scheme := "https"
	if r.Enum(r.key("connection.ssl.enabled"), "true", "false") == "false" {
		scheme = "http"
	}
	o := s3Options{
		endpoint:  r.address("endpoint", scheme),
		region:    r.text("region", "endpoint.region"),
		accessKey: r.text("access-key", "access.key"),
		secretKey: r.text("secret-key", "secret.key"),
		token:     r.text("session.token", "session-token", "security-token", "security.token"),
		role: roleOptions{
			arn:        r.text("assumed.role.arn"),
			externalID: r.text("assumed.role.external.id"),
			session:    r.text("assumed.role.session.name"),
			duration:   r.Duration(r.key("assumed.role.session.duration"), 0),
			endpoint:   r.address("assumed.role.sts.endpoint", "https"),
			region:     r.text("assumed.role.sts.endpoint.region"),
		},
		pathStyle: r.Bool(r.key("path.style.access", "path-style-access")),
		attempts:  int(r.Int(r.key("attempts.maximum"), 12, 1, 1000)),
		timeout:   r.Duration(r.key("connection.timeout"), time.Minute),
	}
	o.encryption, o.encryptionKey = r.encryption()
	checksum := r.Enum(r.key("create.checksum.algorithm"), "NONE", "CRC32", "CRC32C", "SHA1", "SHA256")
	if checksum != "NONE" {
		o.checksum = types.ChecksumAlgorithm(checksum)
	}
	r.checkProviders(o)
	r.refuseUnknownOptions()
	if (o.accessKey == "") != (o.secretKey == "") {
		r.Reject("give both, or neither to use the AWS credential chain",
			"only one of 's3.access-key' and 's3.secret-key' is set")
	}
	return o
}

// encryption returns the server-side encryption to request, and the KMS key if one is named.
func (r s3Reader) encryption() (algorithm types.ServerSideEncryption, key *string) {
	switch r.Enum(r.key("encryption.algorithm", "server-side-encryption-algorithm"), "", "AES256", "SSE-KMS") {
	case "AES256":
		algorithm = types.ServerSideEncryptionAes256
	case "SSE-KMS":
		algorithm = types.ServerSideEncryptionAwsKms
	}
	keyOption := r.key("encryption.key", "server-side-encryption.key")
	text := strings.TrimSpace(r.String(keyOption, ""))
	if text == "" {
		return algorithm, nil
	}
	if algorithm != types.ServerSideEncryptionAwsKms {
		r.Fail(keyOption, "add 's3.encryption.algorithm' = 'SSE-KMS', or remove it",
			"would not be used without SSE-KMS")
	}
	return algorithm, &text
}

// chainProviders matches the Java credentials providers that look in the same places as merger's AWS SDK does.
var chainProviders = regexp.MustCompile(`^(org\.apache\.hadoop|com\.amazonaws|software\.amazon\.awssdk)\..*\.` +
	`(SimpleAWS|TemporaryAWS|Default|DefaultAWS|EnvironmentVariable|Profile|ProfileAWS|WebIdentityToken|` +
	`WebIdentityTokenFile|IAMInstance|InstanceProfile|Container|EC2Container)CredentialsProvider(Chain|Wrapper)?$`)

// checkProviders refuses the Java credentials providers that chainProviders does not match, except the provider that
// assumes a role. merger cannot run such a provider, and ignoring it would sign requests with a different identity than
// the user intends.
func (r s3Reader) checkProviders(o s3Options) {
	for _, key := range []string{r.key("aws.credentials.provider"), r.key("assumed.role.credentials.provider")} {
		for _, class := range r.List(key, ",") {
			assumesRole := strings.HasSuffix(class, ".AssumedRoleCredentialProvider")
			if assumesRole && o.role.arn == "" {
				r.Fail(key, "add 's3.assumed.role.arn'", "asks for a role, and none is named")
			} else if !assumesRole && !chainProviders.MatchString(class) {
				r.Fail(key, "remove it, and set 's3.access-key' and 's3.secret-key' or use the AWS credential chain",
					"names %s, which merger cannot run", class)
			}
		}
	}
}

// s3Tuning matches the Hadoop options that affect only the speed, memory use or local files of Hadoop's client.
var s3Tuning = regexp.MustCompile(`^(impl|impl\.disable\.cache|buffer\.dir|block\.size|paging\.maximum|list\.version|` +
	`max\.total\.tasks|executor\.capacity|readahead\.range|multiobjectdelete\.enable|user\.agent\.prefix|` +
	`bucket\.probe|ssl\.channel\.mode|checksum\.validation|create\.performance|downgrade\.syncable\.exceptions|` +
	`connection\.(maximum|ttl|keepalive|idle\.time|expect\.continue|` +
	`(establish|request|acquisition|part\.upload)\.timeout)|` +
	`fast\.upload.*|(threads|multipart|retry|socket|committer|prefetch|vectored|experimental|input|directory|` +
	`change\.detection|audit|performance|upload|entropy)\..*)$`)

// refuseUnknownOptions refuses the S3 options that merger has not read. Such an option may say where requests go, who
// sends them or how objects are protected, so ignoring it is unsafe. Tuning options are harmless, and are left unread,
// so that the caller reports them as unused.
func (r s3Reader) refuseUnknownOptions() {
	known := slices.Clone(r.Asked())
	for _, prefix := range s3Prefixes {
		for _, name := range r.Under(prefix).Keys() {
			key := prefix + name
			name = strings.TrimPrefix(name, "bucket."+r.bucket+".")
			switch closest := suggest.Closest(key, known); {
			case slices.Contains(known, key), s3Tuning.MatchString(name):
			case strings.HasPrefix(name, "bucket."):
				r.Has(key) // The option is for another bucket. Asking for it keeps it from being reported as unused.
			case strings.HasPrefix(name, "proxy."):
				r.Fail(key, "remove it, and name the proxy in the variable HTTPS_PROXY or HTTP_PROXY",
					"is not supported")
			case closest != "":
				r.Fail(key, "did you mean '"+closest+"'?", "is not an option")
			default:
				r.Fail(key, "remove it, if the warehouse can be used without it", "is not supported")
			}
		}
	}
}
