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

// s3Options are Paimon's, which are Hadoop's under a shorter prefix.
type s3Options struct {
	endpoint, region            string
	accessKey, secretKey, token string
	role                        roleOptions
	pathStyle                   bool
	encryption                  types.ServerSideEncryption
	encryptionKey               *string
	// checksum is sent with each upload, unless it is empty.
	checksum types.ChecksumAlgorithm
	attempts int
	timeout  time.Duration
}

// roleOptions describe a role to assume, if arn is set.
type roleOptions struct {
	arn, externalID, session string
	duration                 time.Duration
	// endpoint and region are those of STS.
	endpoint, region string
}

// s3Prefixes are in rising order of precedence.
var s3Prefixes = []string{"hadoop.fs.s3a.", "fs.s3a.", "s3a.", "s3."}

// s3Reader reads the options of one bucket, under any of their spellings.
type s3Reader struct {
	*option.Reader
	bucket string
}

// key returns whichever of an option's names is set. As in Hadoop, one for the bucket alone outranks one for all.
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

// address returns a URL or "". One that is written without a scheme gets the one given.
func (r s3Reader) address(name, scheme string) string {
	address := r.text(name)
	if address == "" {
		return ""
	}
	if !strings.Contains(address, "://") {
		address = scheme + "://" + address
	}
	if u, err := url.Parse(address); err != nil || u.User != nil || u.Host == "" || !strings.HasPrefix(u.Scheme, "http") {
		r.Fail(r.key(name), "write it as https://host:port, with no login", "is not an HTTP address")
	}
	return address
}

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
	if checksum := r.Enum(r.key("create.checksum.algorithm"), "NONE", "CRC32", "CRC32C", "SHA1", "SHA256"); checksum != "NONE" {
		o.checksum = types.ChecksumAlgorithm(checksum)
	}
	r.checkProviders(o)
	r.refuseOthers()
	if (o.accessKey == "") != (o.secretKey == "") {
		r.Reject("give both, or neither to use the AWS credential chain", "only one of 's3.access-key' and 's3.secret-key' is set")
	}
	return o
}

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
		r.Fail(keyOption, "add 's3.encryption.algorithm' = 'SSE-KMS', or remove it", "would not be used")
	}
	return algorithm, &text
}

// chainProviders matches the Java classes that find credentials where merger looks too.
var chainProviders = regexp.MustCompile(`^(org\.apache\.hadoop|com\.amazonaws|software\.amazon\.awssdk)\..*\.` +
	`(SimpleAWS|TemporaryAWS|Default|DefaultAWS|EnvironmentVariable|Profile|ProfileAWS|WebIdentityToken|` +
	`WebIdentityTokenFile|IAMInstance|InstanceProfile|Container|EC2Container)CredentialsProvider(Chain|Wrapper)?$`)

// checkProviders refuses the credentials providers that would sign as somebody else than merger does.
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

// s3Tuning matches Hadoop's options that change only its speed, its memory or its own local files.
var s3Tuning = regexp.MustCompile(`^(impl|impl\.disable\.cache|buffer\.dir|block\.size|paging\.maximum|list\.version|` +
	`max\.total\.tasks|executor\.capacity|readahead\.range|multiobjectdelete\.enable|user\.agent\.prefix|` +
	`bucket\.probe|ssl\.channel\.mode|checksum\.validation|create\.performance|downgrade\.syncable\.exceptions|` +
	`connection\.(maximum|ttl|keepalive|idle\.time|expect\.continue|(establish|request|acquisition|part\.upload)\.timeout)|` +
	`fast\.upload.*|(threads|multipart|retry|socket|committer|prefetch|vectored|experimental|input|directory|` +
	`change\.detection|audit|performance|upload|entropy)\..*)$`)

// refuseOthers refuses the options that have not been read, since one may say where requests go, who sends them or
// how objects are protected. Only those that tune Hadoop's client are left for the caller to report as unused.
func (r s3Reader) refuseOthers() {
	known := slices.Clone(r.Asked())
	for _, prefix := range s3Prefixes {
		for _, name := range r.Under(prefix).Keys() {
			key := prefix + name
			name = strings.TrimPrefix(name, "bucket."+r.bucket+".")
			switch closest := suggest.Closest(key, known); {
			case slices.Contains(known, key), s3Tuning.MatchString(name):
			case strings.HasPrefix(name, "bucket."):
				r.Has(key) // It is obeyed by leaving it to the other bucket that it names.
			case strings.HasPrefix(name, "proxy."):
				r.Fail(key, "remove it, and name the proxy in the variable HTTPS_PROXY or HTTP_PROXY", "is not supported")
			case closest != "":
				r.Fail(key, "did you mean '"+closest+"'?", "is not an option")
			default:
				r.Fail(key, "remove it, if the warehouse can do without", "is not supported")
			}
		}
	}
}
