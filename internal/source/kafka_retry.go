package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"merger/internal/source/login"
)

const (
	retryPause = 100 * time.Millisecond
	// hangUpPatience is how long a source that is not patient bears with closed connections. A broker that is going
	// down closes them, but so does one that wants another protocol, and that does not pass.
	hangUpPatience = 2 * time.Second
)

// retry repeats a request through elections and restarts, up to the source's timeout. It returns the last failure that
// says more than that time is up.
func (k *kafka) retry(ctx context.Context, request func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, k.timeout)
	defer cancel()
	started := time.Now()
	warned := false
	failure := fmt.Errorf("no answer has come: %w", context.DeadlineExceeded)
	for limited.Err() == nil {
		err := request(limited)
		if err == nil {
			return nil
		}
		if errors.Is(ctx.Err(), context.Canceled) {
			break
		}
		if limited.Err() == nil || !errors.Is(err, limited.Err()) {
			failure = err
		}
		switch {
		case k.runtime.Patient && (errors.Is(err, syscall.ECONNREFUSED) || isHangUp(err)):
			if !warned {
				k.runtime.Log.Warn("waiting for the brokers", zap.Error(login.Explain(err)))
				k.runtime.Waiting(login.Explain(err))
				warned = true
			}
		case isHangUp(err) && time.Since(started) < hangUpPatience:
		case !kerr.IsRetriable(err) && !isTimeout(err):
			return failure
		}
		time.Sleep(retryPause)
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return failure
}

func isHangUp(err error) bool {
	return errors.As(err, new(*kgo.ErrFirstReadEOF)) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

func isTimeout(err error) bool {
	failure, is := errors.AsType[net.Error](err)
	return is && failure.Timeout()
}

// unavailablePartition says that the cluster answers, but cannot tell a partition's offsets.
type unavailablePartition struct {
	stream Stream
	cause  error
}

func (e unavailablePartition) Error() string {
	return fmt.Sprintf("%s is unavailable; check that it has a leader, and that the leader's advertised address "+
		"is within reach: %v", e.stream, login.Explain(e.cause))
}

func (e unavailablePartition) Unwrap() error { return e.cause }

// explainFailure blames the address and the login, unless an error already names what is amiss.
func (k *kafka) explainFailure(err error) error {
	if err == nil || errors.As(err, new(missingTopic)) || errors.As(err, new(unavailablePartition)) {
		return err
	}
	return fmt.Errorf("cannot read from Kafka at %s; check that the brokers are up, and that "+
		"'properties.bootstrap.servers', 'properties.security.protocol' and the login fit their listener: %w",
		strings.Join(k.brokers, ","), login.Explain(err))
}
