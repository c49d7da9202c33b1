package main

import (
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"merger/internal/command/output"
	"merger/internal/command/starter"
)

// initFlags holds the flags of merger init.
type initFlags struct {
	common
	registry string
	// request is the input of the package starter. Most flags are parsed straight into it.
	request starter.Request
}

func initCommand() *cobra.Command {
	var flags initFlags
	cmd := &cobra.Command{
		Use:   "init --brokers HOST:PORT --topics A,B,...",
		Short: "Sample Kafka topics, and print a first job for them",
		Long: `Read the latest records of each topic, and print a job that keeps them in tables.
A topic that refers to another, as payments does to orders by order_id, is merged into that topic's table.
Every other topic gets a table of its own. If orders refers to such a topic, as by customer_id, the job joins it.
Whatever merger had to guess is marked with a comment.

If Kafka needs a login, give the source's options for it with -D.
The printed job refers to secrets by environment variables, and does not contain them.`,
		Example: `  merger init --brokers localhost:9092 --topics orders,payments > job.sql
  merger init --brokers localhost:9092 --topics 'shop[.]public[.].*' > job.sql
  merger init --brokers kafka:9093 --topics orders --key id -D properties.security.protocol=SSL`,
		Args: cobra.NoArgs,
		RunE: flags.run,
	}
	flags.register(cmd, "warn")
	set := cmd.Flags()
	request := &flags.request
	set.StringVar(&request.Brokers, "brokers", "", "the `addresses` of Kafka's brokers, with commas between them")
	set.StringSliceVar(&request.Topics, "topics", nil,
		"the topics' `names`, or regular expressions that match them, with commas between them")
	set.StringVar(&request.Key, "key", "",
		"merge all topics on the field with this `name`, or give one name per topic, as in id,order_id")
	set.StringVar(&flags.registry, "registry", "", "the `URL` of the schema registry, for Avro")
	set.Int64Var(&request.Records, "sample", 1000, "the `number` of records to read from each topic")
	requireFlags(cmd, "brokers", "topics")
	// These two common flags have no effect here. Hiding fails only for an undefined flag.
	_ = set.MarkHidden("output")
	_ = set.MarkHidden("memory")
	return cmd
}

func (f *initFlags) run(cmd *cobra.Command, _ []string) error {
	if err := f.completeRequest(); err != nil {
		return err
	}
	// Here --warehouse and -D describe the job to print, so they must not configure this process's own session.
	f.warehouse = ""
	f.settings = nil
	p, err := f.start(cmd)
	if err != nil {
		return err
	}
	f.request.Log = p.Log
	job, err := f.request.Job(cmd.Context())
	if err != nil {
		return err
	}
	if output.IsTerminal(p.Out) {
		job = output.Printable(job)
	}
	_, err = io.WriteString(p.Out, job)
	return err
}

// completeRequest checks the flags, and copies --registry, --warehouse and -D into f.request.
func (f *initFlags) completeRequest() error {
	request := &f.request
	request.Warehouse = f.warehouse
	request.Properties = map[string]string{}
	request.Registry = map[string]string{"url": f.registry}
	for key, text := range f.options() {
		registryKey, isForRegistry := strings.CutPrefix(key, "avro-confluent.")
		switch {
		case isForRegistry:
			request.Registry[registryKey] = text
		case strings.HasPrefix(key, "properties."):
			request.Properties[key] = text
		default:
			return usagef("here -D takes only the options of a login, which start with properties or avro-confluent")
		}
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(request.Topics)))
	if len(distinct) == 0 || slices.Contains(distinct, "") || len(distinct) < len(request.Topics) {
		return usagef("--topics must name each topic once, with commas between them")
	}
	keys := strings.Split(request.Key, ",")
	if len(keys) > 1 && (len(keys) != len(request.Topics) || slices.Contains(keys, "")) {
		return usagef("--key must be one name, or one name for each of the %d entries of --topics", len(request.Topics))
	}
	if request.Records < 1 {
		return usagef("--sample cannot be %d; give a number of records", request.Records)
	}
	return nil
}
