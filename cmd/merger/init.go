package main

import (
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"merger/internal/command/output"
	"merger/internal/command/starter"
)

func initCommand() *cobra.Command {
	var flags common
	var registry string
	var request starter.Request
	cmd := &cobra.Command{
		Use:   "init --brokers HOST:PORT --topics A,B,...",
		Short: "Sample topics, and print a first job",
		Long: "Read the latest records of each topic, and print a job that merges them into one table, with a sequence group for each.\n" +
			"Its guesses are marked. A login is given as the source's options, with -D; secrets are printed as variables.",
		Example: "  merger init --brokers localhost:9092 --topics orders,payments > job.sql\n" +
			"  merger init --brokers kafka:9093 --topics orders --key id -D properties.security.protocol=SSL",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			request.Properties = map[string]string{}
			request.Registry = map[string]string{"url": registry}
			for key, text := range flags.options() {
				if name, is := strings.CutPrefix(key, "avro-confluent."); is {
					request.Registry[name] = text
				} else if request.Properties[key] = text; !strings.HasPrefix(key, "properties.") {
					return usagef("here -D takes only the options of a login, which start with properties or avro-confluent")
				}
			}
			if sorted := slices.Sorted(slices.Values(request.Topics)); len(sorted) == 0 || sorted[0] == "" || len(slices.Compact(sorted)) < len(request.Topics) {
				return usagef("--topics must name each topic once, with commas between them")
			} else if request.Records < 1 {
				return usagef("--sample cannot be %d; give a number of records", request.Records)
			}
			request.Warehouse = flags.warehouse
			flags.warehouse = ""
			flags.settings = nil
			p, err := flags.start(cmd)
			if err != nil {
				return err
			}
			request.Log = p.Log
			job, err := request.Job(cmd.Context())
			if err != nil {
				return err
			} else if output.IsTerminal(p.Out) {
				job = output.Printable(job)
			}
			_, err = io.WriteString(p.Out, job)
			return err
		},
	}
	flags.register(cmd, "warn")
	cmd.Flags().StringVar(&request.Brokers, "brokers", "", "Kafka's `addresses`, with commas between them")
	cmd.Flags().StringSliceVar(&request.Topics, "topics", nil, "the `names` of the topics, with commas between them")
	cmd.Flags().StringVar(&request.Key, "key", "", "the key's `name` in all topics, or in each, as in id,order_id (default: a guess)")
	cmd.Flags().StringVar(&registry, "registry", "", "the `URL` of the schema registry, for Avro")
	cmd.Flags().Int64Var(&request.Records, "sample", 1000, "the `number` of records to read of each topic")
	_ = cmd.MarkFlagRequired("brokers")
	_ = cmd.MarkFlagRequired("topics") // They have just been defined.
	_ = cmd.Flags().MarkHidden("output")
	_ = cmd.Flags().MarkHidden("memory")
	return cmd
}
