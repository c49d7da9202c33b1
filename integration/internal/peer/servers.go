package peer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// startMax is how long a server may take to answer on a busy machine.
const startMax = 5 * time.Minute

// Server is a real server on loopback.
type Server struct {
	Address, Folder string
	PID             int

	args, env []string
	answers   func(context.Context) bool
	// Kill ends the server at once. Start then brings it back, with its data.
	Kill func()
}

// Start starts the server, and waits until it answers.
func (s *Server) Start(ctx context.Context) error {
	command := Command(ctx, s.args...)
	command.Stderr, command.Env = os.Stderr, append(command.Environ(), s.env...)
	if command.Start() != nil {
		return errors.New("cannot start integration/peer/peer")
	}
	s.PID = command.Process.Pid
	ctx, cancel := context.WithTimeout(ctx, startMax)
	defer cancel()
	exited := make(chan struct{})
	go func() {
		_ = command.Wait()
		cancel()
		close(exited)
	}()
	s.Kill = func() {
		_ = command.Process.Kill()
		<-exited
	}
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		if s.answers(ctx) {
			return nil
		}
	}
	s.Kill()
	return fmt.Errorf("peer %s did not come up", s.args[0])
}

// Kafka starts a broker, with more variables for the script.
func Kafka(ctx context.Context, folder string, env ...string) (*Server, error) {
	port, err := FreePorts()
	if err != nil {
		return nil, err
	}
	s := &Server{Address: "127.0.0.1:" + strconv.Itoa(port), Folder: folder, args: []string{"kafka", folder, strconv.Itoa(port)}, env: env}
	s.answers = func(ctx context.Context) bool {
		client, err := kgo.NewClient(kgo.SeedBrokers(s.Address))
		if err != nil {
			return false
		}
		defer client.Close()
		if client.Ping(ctx) != nil {
			return false
		}
		brokers, err := kadm.NewClient(client).ListBrokers(ctx)
		return err == nil && len(brokers) > 0
	}
	return s, s.Start(ctx)
}

// SeaweedFS starts an S3 server that takes one login. It is up once answers says so.
func SeaweedFS(ctx context.Context, folder, accessKey, secretKey string, answers func(ctx context.Context, address string) bool) (*Server, error) {
	s := &Server{Folder: folder, args: []string{"s3", folder}, env: []string{"AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secretKey}}
	for len(s.args) < 6 {
		port, err := FreePorts()
		if err != nil {
			return nil, err
		}
		if !slices.Contains(s.args, strconv.Itoa(port)) {
			s.args = append(s.args, strconv.Itoa(port))
		}
	}
	s.Address = "127.0.0.1:" + s.args[2]
	s.answers = func(ctx context.Context) bool { return answers(ctx, s.Address) }
	return s, s.Start(ctx)
}

// Postgres starts a database in a temporary folder, which goes when the server is killed.
func Postgres(ctx context.Context) (*Server, error) {
	port, err := FreePorts()
	if err != nil {
		return nil, err
	}
	folder, err := os.MkdirTemp("", "merger-postgres-")
	if err != nil {
		return nil, err
	}
	s := &Server{Address: "127.0.0.1:" + strconv.Itoa(port), Folder: folder, args: []string{"postgres", folder, strconv.Itoa(port)}}
	s.answers = func(ctx context.Context) bool {
		_, err := s.Query(ctx, "SELECT 1")
		return err == nil
	}
	err = s.Start(ctx)
	kill := s.Kill
	s.Kill = func() {
		kill()
		_ = os.RemoveAll(folder)
	}
	return s, err
}

// Query runs a script on a database, and returns what it prints.
func (s *Server) Query(ctx context.Context, script string) (string, error) {
	psql := Command(ctx, "psql", s.args[2])
	psql.Stdin = strings.NewReader(script)
	return Output(psql, "PGCLIENTENCODING=UTF8")
}

// Debezium starts Kafka Connect with the connector that a file describes.
func Debezium(ctx context.Context, folder, brokers, connector string) (*Server, error) {
	port, err := FreePorts()
	if err != nil {
		return nil, err
	}
	s := &Server{Address: "127.0.0.1:" + strconv.Itoa(port), Folder: folder, args: []string{"debezium", folder, brokers, strconv.Itoa(port), connector}}
	s.answers = func(context.Context) bool {
		connection, err := net.Dial("tcp", s.Address)
		return err == nil && connection.Close() == nil
	}
	return s, s.Start(ctx)
}
