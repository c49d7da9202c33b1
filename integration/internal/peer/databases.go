package peer

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// Database is a PostgreSQL or MySQL server, with its files in a temporary folder.
type Database struct {
	// Port is the server's port on loopback.
	Port string

	server *Server
	// client is the command of the peer script that runs the database's client.
	client string
}

// Postgres starts PostgreSQL. Its clients use the database named postgres.
func Postgres(ctx context.Context) (*Database, error) { return startDatabase(ctx, "postgres", "psql") }

// MySQL starts MySQL. Its clients use the database named shop.
func MySQL(ctx context.Context) (*Database, error) { return startDatabase(ctx, "mysqld", "mysql") }

func startDatabase(ctx context.Context, server, client string) (*Database, error) {
	port, err := FreePorts()
	if err != nil {
		return nil, err
	}
	folder, err := os.MkdirTemp("", "merger-"+server+"-")
	if err != nil {
		return nil, err
	}
	d := &Database{Port: strconv.Itoa(port), client: client}
	d.server = &Server{Address: loopback(port), Folder: folder, args: []string{server, folder, d.Port}}
	d.server.isReady = func(ctx context.Context) bool {
		_, err := d.Query(ctx, "SELECT 1")
		return err == nil
	}
	if err := d.server.Start(ctx); err != nil {
		_ = os.RemoveAll(folder)
		return nil, err
	}
	return d, nil
}

// Close kills the server, and removes its files.
func (d *Database) Close() {
	d.server.Kill()
	_ = os.RemoveAll(d.server.Folder)
}

func (d *Database) clientCommand(ctx context.Context) *exec.Cmd {
	command := Command(ctx, d.client, d.Port)
	command.Env = append(command.Environ(), "PGCLIENTENCODING=UTF8", "PGTZ=UTC")
	return command
}

// Query runs a SQL script in a new session, and returns the rows of its queries, one to a line.
func (d *Database) Query(ctx context.Context, script string) (string, error) {
	command := d.clientCommand(ctx)
	command.Stdin = strings.NewReader(script)
	return Output(command)
}

// Session is a connection to a Database, in which a transaction can stay open.
type Session struct{ client *Tool }

// Connect opens a session. The session ends when ctx is cancelled.
func (d *Database) Connect(ctx context.Context) (*Session, error) {
	client, err := Start(d.clientCommand(ctx))
	return &Session{client}, err
}

// Run runs statements, and waits until they are done. The last statement must end with a semicolon.
func (s *Session) Run(statements string) error {
	_, err := s.client.Ask(statements + " SELECT '" + endOfAnswer + "';")
	return err
}

// Close ends the session, which rolls back an open transaction.
func (s *Session) Close() { s.client.Close() }

// Connect is a Kafka Connect worker that runs one of Debezium's connectors.
type Connect struct{ *Server }

// Debezium starts Kafka Connect with one connector, whose properties are in connectorFile.
func Debezium(ctx context.Context, folder, brokers, connectorFile string) (Connect, error) {
	port, err := FreePorts()
	if err != nil {
		return Connect{}, err
	}
	s := &Server{
		Address: loopback(port),
		Folder:  folder,
		args:    []string{"debezium", folder, brokers, strconv.Itoa(port), connectorFile},
	}
	s.isReady = func(context.Context) bool {
		connection, err := net.Dial("tcp", s.Address)
		return err == nil && connection.Close() == nil
	}
	return Connect{s}, s.Start(ctx)
}

// SaveOffsets makes Kafka Connect store how far a connector has read the database's log. By itself, Kafka Connect does
// so once a minute. It also does so when a task stops, so SaveOffsets restarts the connector's task.
func (c Connect) SaveOffsets(ctx context.Context, connector string) error {
	url := "http://" + c.Address + "/connectors/" + connector + "/tasks/0/restart"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		body, _ := io.ReadAll(response.Body)
		return fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return nil
}
