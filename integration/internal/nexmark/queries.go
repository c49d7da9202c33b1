package nexmark

import (
	"fmt"
	"strings"

	"merger/integration/internal/topics"
)

// Query is one of Nexmark's queries, with the table that takes its result.
type Query struct {
	Name string
	// columns lists the table's columns after its key, which is a BIGINT.
	columns string
	text    string
}

const (
	auctionColumns = "item STRING, description STRING, initial_bid BIGINT, reserve BIGINT, created TIMESTAMP(3), " +
		"expires TIMESTAMP(3), seller BIGINT, category BIGINT, extra STRING"
	auctionValues = "a.item, a.description, a.initial_bid, a.reserve, a.created, a.expires, " +
		"a.seller, a.category, a.extra"
	validBids = "auction AS a JOIN bid AS b ON b.auction = a.id AND b.created BETWEEN a.created AND a.expires"
)

var sourceColumns = []string{
	person:  "name STRING, email STRING, card STRING, city STRING, state STRING, created TIMESTAMP(3), extra STRING",
	auction: auctionColumns,
	bid:     "auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, created TIMESTAMP(3), extra STRING",
}

// Queries holds the sellers in three states (q3), each category's average final price (q4), each auction's winning bid
// (q9), and the bids of one category with their auctions (q20).
var Queries = []Query{
	{"q3", "name STRING, city STRING, state STRING", `
SELECT a.id, p.name, p.city, p.state
FROM auction AS a JOIN person AS p ON p.id = a.seller
WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA')`},
	{"q4", "average BIGINT", `
SELECT category, AVG(highest)
FROM (SELECT a.category, MAX(b.price) AS highest FROM ` + validBids + ` GROUP BY a.id, a.category)
GROUP BY category`},
	{"q9", auctionColumns + ", bidder BIGINT, price BIGINT, bid_created TIMESTAMP(3), bid_extra STRING", `
SELECT a.id, ` + auctionValues + `, bidder, price, bid_created, bid_extra
FROM (
  SELECT a.*, b.bidder, b.price, b.created AS bid_created, b.extra AS bid_extra,
    ROW_NUMBER() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.created) AS place
  FROM ` + validBids + `
) AS a
WHERE place <= 1`},
	{"q20", "auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, bid_created TIMESTAMP(3), " +
		"bid_extra STRING, " + auctionColumns, `
SELECT b.id, b.auction, b.bidder, b.price, b.channel, b.created, b.extra, ` + auctionValues + `
FROM bid AS b JOIN auction AS a ON a.id = b.auction
WHERE a.category = 10`},
}

// Script returns the SQL text of a job, which runs on merger and on Flink. It writes the table wide, and takes
// WAREHOUSE, BROKERS and PREFIX from the environment.
func (q Query) Script() string {
	var script strings.Builder
	script.WriteString(topics.Catalog)
	for topic, columns := range sourceColumns {
		script.WriteString(topics.Source(topicNames[topic], "id BIGINT, "+columns, "json", false))
	}
	fmt.Fprintf(&script, `CREATE TABLE IF NOT EXISTS wide (id BIGINT PRIMARY KEY NOT ENFORCED, %s)
WITH ('bucket' = '2', 'deletion-vectors.enabled' = 'true');
INSERT INTO wide%s;
`, q.columns, q.text)
	return script.String()
}
