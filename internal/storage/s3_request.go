package storage

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"go.uber.org/zap"

	"merger/internal/base/heartbeat"
)

const (
	// A request that has been failing for failingWarnAfter is worth a warning. One that is only slow, as an upload may
	// be, gets silentWarnAfter.
	failingWarnAfter = 2 * time.Second
	silentWarnAfter  = 10 * time.Second
	// warnInterval is the least time between two warnings about one store.
	warnInterval = 10 * time.Second
)

// operation is a method of the S3 client.
type operation[In, Out any] func(context.Context, In, ...func(*s3.Options)) (Out, error)

// send carries out an operation, with the client's retries. It follows the bucket to its region, and warns while the
// store is out. Body is the input's, or nil.
func send[In, Out any](ctx context.Context, b *bucket, op operation[In, Out], input In, body io.Seeker) (Out, error) {
	w := b.watch()
	defer w.stop()
	region := b.currentRegion()
	configure := func(client *s3.Options) {
		client.Region = region
		client.Retryer = watchedRetryer{client.Retryer, w}
	}
	output, err := op(ctx, input, configure)
	if named := b.regionNamedBy(ctx, err); named != "" && named != region {
		if body != nil {
			if _, err := body.Seek(0, io.SeekStart); err != nil {
				return output, err
			}
		}
		region = named
		b.foundRegion.Store(&named)
		output, err = op(ctx, input, configure)
	}
	if code := errorCode(err); err == nil || code == "NoSuchKey" || code == "PreconditionFailed" {
		heartbeat.Beat(ctx)
	}
	return output, err
}

func (b *bucket) currentRegion() string {
	if found := b.foundRegion.Load(); found != nil {
		return *found
	}
	return b.client.Options().Region
}

// regionNamedBy returns the bucket's region if an error is about that, and otherwise "".
func (b *bucket) regionNamedBy(ctx context.Context, err error) string {
	if s3Hints[errorCode(err)] != regionHint {
		return ""
	}
	if region := regionHeader(err); region != "" {
		return region
	}
	// Amazon's answer to this request has the header even if it is a refusal.
	head, err := b.client.HeadBucket(ctx, &s3.HeadBucketInput{Bucket: &b.name})
	if err != nil {
		return regionHeader(err)
	}
	return aws.ToString(head.BucketRegion)
}

func regionHeader(err error) string {
	if reply, is := errors.AsType[*awshttp.ResponseError](err); is && reply.Response != nil {
		return reply.Response.Header.Get("X-Amz-Bucket-Region")
	}
	return ""
}

// watch follows one request, and warns if it takes too long.
type watch struct {
	bucket *bucket
	began  time.Time
	timer  *time.Timer
	// failure is that of the last attempt, or nil.
	failure atomic.Pointer[error]
}

func (b *bucket) watch() *watch {
	w := &watch{bucket: b, began: time.Now()}
	w.timer = time.AfterFunc(silentWarnAfter, w.warn)
	return w
}

func (w *watch) stop() { w.timer.Stop() }

func (w *watch) warn() {
	b := w.bucket
	now := time.Now()
	last := b.warned.Load()
	if (last != nil && now.Sub(*last) < warnInterval) || !b.warned.CompareAndSwap(last, &now) {
		return
	}
	cause := "no answer yet"
	if failure := w.failure.Load(); failure != nil {
		cause = b.describe(*failure)
	}
	zap.L().Warn("a request to S3 is not getting through, and is still being tried",
		zap.String("store", b.Location(".")), zap.Duration("for", now.Sub(w.began)), zap.String("cause", cause))
}

// watchedRetryer tells a watch of each attempt that fails and is to be repeated.
type watchedRetryer struct {
	aws.Retryer
	watch *watch
}

func (r watchedRetryer) RetryDelay(attempt int, failure error) (time.Duration, error) {
	r.watch.failure.Store(&failure)
	if time.Since(r.watch.began) >= failingWarnAfter {
		r.watch.warn()
	}
	return r.Retryer.RetryDelay(attempt, failure)
}
