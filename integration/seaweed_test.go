//go:build interop

package integration

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"merger/integration/internal/peer"
)

// sharedS3 is the address of a SeaweedFS server that has the bucket bucketName. Each test uses its own prefix there.
var sharedS3 = shared[string]{start: func(t *testing.T, folder string) (string, func()) {
	takesWrites := func(ctx context.Context, address string) bool {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		client := s3.New(s3.Options{
			BaseEndpoint: new("http://" + address), Region: "us-east-1", RetryMaxAttempts: 1,
			Credentials: credentials.NewStaticCredentialsProvider(accessKey, password, ""),
		})
		_, _ = client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: new(bucketName)})
		_, err := client.PutObject(ctx,
			&s3.PutObjectInput{Bucket: new(bucketName), Key: new("up"), Body: strings.NewReader("up")})
		return err == nil
	}
	server, err := peer.SeaweedFS(context.Background(), folder, accessKey, password, takesWrites)
	if err != nil {
		t.Fatal(err)
	}
	return server.Address, server.Kill
}}

// TestInteropS3 repeats on SeaweedFS the tests that TestS3 runs on a fake.
func TestInteropS3(t *testing.T) {
	t.Parallel()
	server := sharedS3.use(t)
	runS3Tests(t, server)
	t.Run("wrong-key", func(t *testing.T) {
		s := onS3(newLake(t), server, "wrong-key")
		s.env = append(s.env, "AWS_SECRET_ACCESS_KEY="+password+"-wrong")
		s.failsSQL(2, "SHOW TABLES", "SignatureDoesNotMatch", "s3.secret-key")
	})
}
