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
	// failingWarnAfter is how long a request may keep failing before a warning is logged.
	failingWarnAfter = 2 * time.Second
	// silentWarnAfter is how long a request may go unanswered before a warning is logged. Uploads can be slow.
	silentWarnAfter = 10 * time.Second
	// warnInterval is the least time between two warnings about one store.
	warnInterval = 10 * time.Second
)

// operation is a method of the S3 client.
type operation[In, Out any] func(context.Context, In, ...func(*s3.Options)) (Out, error)

// send makes one request, with the SDK's retries, and logs warnings while the store is unreachable. If S3 answers that
// the bucket is in another region, send repeats the request there. The caller passes the input's body, if it has one,
// so that send can rewind the body first.
func send[In, Out any](ctx context.Context, s *s3Store, op operation[In, Out], input In, body io.Seeker) (Out, error) {
	w := s.watch()
	defer w.stop()
	region := s.currentRegion()
	configure := func(client *s3.Options) {
		client.Region = region
		client.Retryer = watchedRetryer{client.Retryer, w}
	}
	output, err := op(ctx, input, configure)
	if named := s.regionNamedBy(ctx, err); named != "" && named != region {
		if body != nil {
			if _, err := body.Seek(0, io.SeekStart); err != nil {
				return output, err
			}
		}
		region = named
		s.foundRegion.Store(&named)
		output, err = op(ctx, input, configure)
	}
	if code := errorCode(err); err == nil || code == "NoSuchKey" || code == "PreconditionFailed" {
		heartbeat.Beat(ctx)
	}
	return output, err
}

func (s *s3Store) currentRegion() string {
	if found := s.foundRegion.Load(); found != nil {
		return *found
	}
	return s.client.Options().Region
}

// regionNamedBy returns the bucket's true region if err says that the request went to the wrong one. Otherwise it
// returns "".
func (s *s3Store) regionNamedBy(ctx context.Context, err error) string {
	if s3Hints[errorCode(err)] != regionHint {
		return ""
	}
	if region := regionHeader(err); region != "" {
		return region
	}
	// Amazon's reply to HeadBucket names the region in a header, even if the reply is an error.
	head, err := s.client.HeadBucket(ctx, &s3.HeadBucketInput{Bucket: &s.bucket})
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

// requestWatch logs a warning if one request takes too long.
type requestWatch struct {
	store *s3Store
	began time.Time
	timer *time.Timer
	// failure is the error of the latest failed attempt, or nil.
	failure atomic.Pointer[error]
}

func (s *s3Store) watch() *requestWatch {
	w := &requestWatch{store: s, began: time.Now()}
	w.timer = time.AfterFunc(silentWarnAfter, w.warn)
	return w
}

func (w *requestWatch) stop() { w.timer.Stop() }

// warn logs that the request is still being tried, unless a warning about this store was logged within warnInterval.
func (w *requestWatch) warn() {
	s := w.store
	now := time.Now()
	last := s.lastWarning.Load()
	if last != nil && now.Sub(*last) < warnInterval {
		return
	}
	if !s.lastWarning.CompareAndSwap(last, &now) {
		return // Another request is logging the warning.
	}
	cause := "no answer yet"
	if failure := w.failure.Load(); failure != nil {
		cause = s.describe(*failure)
	}
	zap.L().Warn("a request to S3 is not getting through, and is still being tried",
		zap.String("store", s.Location(".")), zap.Duration("for", now.Sub(w.began)), zap.String("cause", cause))
}

// watchedRetryer reports to a requestWatch each failed attempt that the SDK is about to retry.
type watchedRetryer struct {
	aws.Retryer
	watch *requestWatch
}

func (r watchedRetryer) RetryDelay(attempt int, failure error) (time.Duration, error) {
	r.watch.failure.Store(&failure)
	if time.Since(r.watch.began) >= failingWarnAfter {
		r.watch.warn()
	}
	return r.Retryer.RetryDelay(attempt, failure)
}
