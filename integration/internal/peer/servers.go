package peer

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// startTimeout is how long a server may take to become ready on a busy machine.
const startTimeout = 5 * time.Minute

// Server is a real server that listens on loopback.
type Server struct {
	// Address is the host and port for clients.
	Address string
	// Folder holds the server's data.
	Folder string
	// PID is the id of the server's current process.
	PID int
	// Kill ends the current process at once. Start can then bring the server back, with its data.
	Kill func()

	// args are the arguments of the peer script.
	args []string
	// env holds extra environment variables for the peer script.
	env []string
	// isReady reports whether the server takes requests.
	isReady func(context.Context) bool
}

// Start starts the server, and waits until it is ready. The server is killed when ctx is cancelled.
func (s *Server) Start(ctx context.Context) error {
	command := Command(ctx, s.args...)
	command.Stderr = os.Stderr
	command.Env = append(command.Environ(), s.env...)
	if err := command.Start(); err != nil {
		return err
	}
	s.PID = command.Process.Pid
	starting, stopWaiting := context.WithTimeout(ctx, startTimeout)
	defer stopWaiting()
	exited := make(chan struct{})
	go func() {
		_ = command.Wait()
		stopWaiting()
		close(exited)
	}()
	s.Kill = func() {
		_ = command.Process.Kill()
		<-exited
	}
	for starting.Err() == nil {
		if s.isReady(starting) {
			return nil
		}
		time.Sleep(200 * time.Millisecond)
	}
	s.Kill()
	return fmt.Errorf("peer %s did not come up", s.args[0])
}

// Kafka starts a single broker. The variables in env can add listeners and properties; see the peer script.
func Kafka(ctx context.Context, folder string, env ...string) (*Server, error) {
	port, err := FreePorts()
	if err != nil {
		return nil, err
	}
	s := &Server{Address: loopback(port), Folder: folder, args: []string{"kafka", folder, strconv.Itoa(port)}, env: env}
	s.isReady = func(ctx context.Context) bool {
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

// SeaweedFS starts an S3 server that accepts the given keys. It waits until isReady returns true for its address.
func SeaweedFS(
	ctx context.Context, folder, accessKey, secretKey string, isReady func(ctx context.Context, address string) bool,
) (*Server, error) {
	// The S3 gateway, the master, the volume server and the filer each need a pair of ports.
	var ports []string
	for len(ports) < 4 {
		port, err := FreePorts()
		if err != nil {
			return nil, err
		}
		if !slices.Contains(ports, strconv.Itoa(port)) {
			ports = append(ports, strconv.Itoa(port))
		}
	}
	s := &Server{
		Address: "127.0.0.1:" + ports[0],
		Folder:  folder,
		args:    append([]string{"s3", folder}, ports...),
		env:     []string{"AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secretKey},
	}
	s.isReady = func(ctx context.Context) bool { return isReady(ctx, s.Address) }
	return s, s.Start(ctx)
}
