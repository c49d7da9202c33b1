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
	// hangUpRetryTime is how long a request is retried when the broker closes the connection, unless
	// Runtime.WaitForBrokers is set. A broker that is shutting down closes connections for a moment. But so does a
	// broker that expects a different security protocol, and retrying never cures that.
	hangUpRetryTime = 2 * time.Second
)

// retry repeats a request through leader elections and broker restarts, for up to k.timeout. When time runs out, it
// returns the last error that was more informative than "deadline exceeded".
func (k *kafkaSource) retry(ctx context.Context, request func(context.Context) error) error {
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
		isOnlyDeadline := limited.Err() != nil && errors.Is(err, limited.Err())
		if !isOnlyDeadline {
			failure = err
		}
		switch {
		case k.runtime.WaitForBrokers && (errors.Is(err, syscall.ECONNREFUSED) || isHangUp(err)):
			if !warned {
				k.runtime.Log.Warn("waiting for the brokers", zap.Error(login.Explain(err)))
				k.runtime.OnWait(login.Explain(err))
				warned = true
			}
		case isHangUp(err) && time.Since(started) < hangUpRetryTime:
			// The broker may be restarting, so try again.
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

// isHangUp reports whether an error means that the broker closed the connection.
func isHangUp(err error) bool {
	return errors.As(err, new(*kgo.ErrFirstReadEOF)) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

func isTimeout(err error) bool {
	failure, is := errors.AsType[net.Error](err)
	return is && failure.Timeout()
}

// unavailablePartitionError reports that the cluster is reachable, but one partition's offsets cannot be obtained.
type unavailablePartitionError struct {
	stream Stream
	cause  error
}

func (e unavailablePartitionError) Error() string {
	return fmt.Sprintf("%s is unavailable; check that it has a leader, and that the leader's advertised address "+
		"is within reach: %v", e.stream, login.Explain(e.cause))
}

func (e unavailablePartitionError) Unwrap() error { return e.cause }

// explainFailure adds advice to check the brokers' address and the login, unless the error already names a topic or a
// partition as the cause.
func (k *kafkaSource) explainFailure(err error) error {
	if err == nil || errors.As(err, new(missingTopicError)) || errors.As(err, new(unavailablePartitionError)) {
		return err
	}
	return fmt.Errorf("cannot read from Kafka at %s; check that the brokers are up, and that "+
		"'properties.bootstrap.servers', 'properties.security.protocol' and the login fit their listener: %w",
		strings.Join(k.brokers, ","), login.Explain(err))
}
