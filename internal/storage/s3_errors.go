package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/smithy-go"
)

// gatewayNotFound is the error code that the SDK invents for a 404 reply without an S3 error in its body. Such a reply
// comes from a gateway that cannot reach the store, and does not mean that the object is missing. For a missing
// object, S3 answers NoSuchKey.
const gatewayNotFound = "NotFound"

const regionHint = "set 's3.region' to the bucket's region, and 's3.endpoint' to an endpoint in that region"

// s3Hints holds advice for the user, by S3 error code.
var s3Hints = map[string]string{
	"NoSuchBucket":          "create the bucket, or correct its name",
	"InvalidAccessKeyId":    "check 's3.access-key', or the AWS credentials",
	"SignatureDoesNotMatch": "check 's3.secret-key', or the AWS credentials",
	"ExpiredToken":          "renew the AWS credentials",
	"NotImplemented":        "use a store that has conditional writes (If-None-Match)",
	gatewayNotFound:         "that 404 is not S3's own, so check 's3.endpoint' and any gateway in front of the store",
	"AccessDenied": "check the credentials, and that they may list the bucket, get, put and delete objects, " +
		"and use their KMS key",

	"PermanentRedirect":                  regionHint,
	"AuthorizationHeaderMalformed":       regionHint,
	"IllegalLocationConstraintException": regionHint,
}

// errorCode returns the S3 error code in err, or "" if err is not an answer from the store.
func errorCode(err error) string {
	if reply, ok := errors.AsType[smithy.APIError](err); ok {
		return reply.ErrorCode()
	}
	return ""
}

// explain turns the error of a request into one for the user, which names the file and gives advice. S3's codes for
// a missing and an existing object become fs.ErrNotExist and fs.ErrExist. A nil error stays nil.
func (s *s3Store) explain(verb, name string, err error) error {
	switch code := errorCode(err); {
	case err == nil:
		return nil
	case code == "NoSuchKey":
		err = fs.ErrNotExist
	case code == "PreconditionFailed":
		err = fs.ErrExist
	case code != "":
		answer := s.describe(err)
		hint := cmp.Or(s3Hints[code], "check the store, and start again")
		if code == "InvalidRequest" && strings.Contains(strings.ToLower(answer), "checksum") {
			hint = "set 's3.create.checksum.algorithm' = 'CRC32'"
		}
		err = fmt.Errorf("the store answers %s; %s", answer, hint)
	case strings.Contains(err.Error(), "get credentials"):
		err = fmt.Errorf("there are no credentials; set 's3.access-key' and 's3.secret-key', "+
			"or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY: %w", err)
	case !errors.Is(err, context.Canceled) && !errors.As(err, new(*os.PathError)):
		err = fmt.Errorf("check 's3.endpoint' and the network: %w", err)
	}
	return fmt.Errorf("%s %s: %w", verb, s.Location(name), err)
}

// describe returns the code, message and request id of the store's answer, or the error's text if there was no answer.
func (s *s3Store) describe(err error) string {
	reply, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return s.redact(err.Error())
	}
	text := reply.ErrorCode()
	if message := reply.ErrorMessage(); message != "" {
		text += fmt.Sprintf(" %.500q", s.redact(message))
	}
	if response, ok := errors.AsType[*awshttp.ResponseError](err); ok && response.ServiceRequestID() != "" {
		text += fmt.Sprintf(" (request id %.100s)", response.ServiceRequestID())
	}
	return text
}

// signedParts matches the fields of a request's signature, and Amazon's access key ids.
var signedParts = regexp.MustCompile(`(?i:Credential|Signature|Security-Token)[=:] ?[^\s,&]+|\bA[KS]IA[A-Z0-9]{8,}`)

// redact removes credentials from an error message. A store's message may quote the signed request.
func (s *s3Store) redact(message string) string {
	const mark = "[removed]"
	message = signedParts.ReplaceAllLiteralString(message, mark)
	if keys := s.lastCredentials.Load(); keys != nil {
		for _, key := range []string{keys.SessionToken, keys.SecretAccessKey, keys.AccessKeyID} {
			if key != "" {
				message = strings.ReplaceAll(message, key, mark)
			}
		}
	}
	return message
}
