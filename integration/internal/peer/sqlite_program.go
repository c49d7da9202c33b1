//go:build sqlite

// This program answers queries with SQLite, for tests that compare merger with it. It speaks the protocol of peer.Tool:
// each line of its input is a SQL script, which it runs in a database in memory. It prints each row as a JSON array.
//
// No build sets the tag above, since go run is given this file by name. So the linters and the race detector are spared
// SQLite's size, while go.mod still pins its version. The usual tag, ignore, would hide the import from go mod tidy.
package main

import (
	"bufio"
	"encoding/json"
	"log"
	"os"

	"github.com/ncruces/go-sqlite3"
)

func main() {
	database, err := sqlite3.Open(":memory:")
	if err != nil {
		log.Fatal(err)
	}
	requests := bufio.NewScanner(os.Stdin)
	requests.Buffer(nil, 16<<20)
	out := bufio.NewWriter(os.Stdout)
	// The writer remembers its first error, and returns it from Flush.
	answers := json.NewEncoder(out)
	for requests.Scan() {
		if err := run(database, requests.Text(), answers); err != nil {
			_ = answers.Encode(map[string]string{"error": err.Error()})
		}
		_ = answers.Encode(map[string]bool{"end": true})
		if err := out.Flush(); err != nil {
			log.Fatal(err)
		}
	}
}

// run runs the statements of a script, and prints their rows. Each value is printed as a string, or as null.
func run(database *sqlite3.Conn, script string, answers *json.Encoder) error {
	for {
		statement, rest, err := database.Prepare(script)
		if statement == nil {
			return err
		}
		for statement.Step() {
			row := make([]*string, statement.ColumnCount())
			for i := range row {
				if statement.ColumnType(i) != sqlite3.NULL {
					row[i] = new(statement.ColumnText(i))
				}
			}
			_ = answers.Encode(row)
		}
		// Close returns the error of Step too.
		if err := statement.Close(); err != nil {
			return err
		}
		script = rest
	}
}
