package source

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"merger/internal/source/login"
)

const (
	// silenceMax is how long a request may go unanswered before a warning is logged. A healthy broker answers even a
	// fetch within fetchWait.
	silenceMax = 5 * time.Second
	// warningInterval is the least time between two warnings.
	warningInterval = 10 * time.Second
)

// brokerLog logs a Kafka client's problems with its brokers, at most once in each warningInterval. It is safe for
// concurrent use. As the client's logger, it passes on the client's warnings. As the client's hook, it times each
// request to detect a broker that does not answer, which the client itself does not report.
type brokerLog struct {
	log *zap.Logger

	mu          sync.Mutex
	lastWarning time.Time
	// alarms holds a timer for each request that is waiting for its answer.
	alarms map[pendingRequest]*time.Timer
}

// pendingRequest identifies a request by its broker's id and its API key.
type pendingRequest struct {
	broker int32
	key    int16
}

func newBrokerLog(log *zap.Logger) *brokerLog {
	return &brokerLog{log: log, alarms: map[pendingRequest]*time.Timer{}}
}

// warn logs a warning, unless one was logged recently. pairs alternates between keys and values.
func (l *brokerLog) warn(message string, pairs ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.lastWarning) > warningInterval {
		l.lastWarning = time.Now()
		l.log.Sugar().Warnw(message, pairs...)
	}
}

// Level implements kgo.Logger.
func (*brokerLog) Level() kgo.LogLevel { return kgo.LogLevelWarn }

// Log implements kgo.Logger.
func (l *brokerLog) Log(_ kgo.LogLevel, message string, pairs ...any) {
	pairs = slices.Clone(pairs)
	for i, v := range pairs {
		err, isError := v.(error)
		if errors.Is(err, context.Canceled) || errors.Is(err, kgo.ErrClientClosed) {
			return
		}
		if isError {
			pairs[i] = login.Explain(err)
		}
	}
	// The client blames TLS or SASL for a dropped connection. That is wrong here, because an earlier request has
	// already reached the cluster with the same options.
	if strings.HasSuffix(message, "(is TLS misconfigured?)") || strings.HasSuffix(message, "(is SASL missing?)") {
		l.warn("a broker has dropped a new connection; it may be starting, stopping or overloaded", pairs...)
		return
	}
	l.warn("Kafka client: "+message, pairs...)
}

// OnBrokerWrite implements kgo.HookBrokerWrite.
func (l *brokerLog) OnBrokerWrite(broker kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	request := pendingRequest{broker.NodeID, key}
	if err != nil || l.alarms[request] != nil {
		return
	}
	l.alarms[request] = time.AfterFunc(silenceMax, func() {
		address := net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))
		l.warn("a broker does not answer", "addr", address, "request", kmsg.NameForKey(key), "for", silenceMax)
	})
}

// OnBrokerRead implements kgo.HookBrokerRead. The client also calls it when it abandons a request.
func (l *brokerLog) OnBrokerRead(broker kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	l.stopAlarms(func(r pendingRequest) bool { return r == pendingRequest{broker.NodeID, key} })
}

// OnBrokerDisconnect implements kgo.HookBrokerDisconnect.
func (l *brokerLog) OnBrokerDisconnect(broker kgo.BrokerMetadata, _ net.Conn) {
	l.stopAlarms(func(r pendingRequest) bool { return r.broker == broker.NodeID })
}

func (l *brokerLog) stopAlarms(ended func(pendingRequest) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for request, alarm := range l.alarms {
		if ended(request) {
			alarm.Stop()
			delete(l.alarms, request)
		}
	}
}
