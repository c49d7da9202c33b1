package main

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"merger/config"
	"merger/internal/command"
)

var groupName = regexp.MustCompile(`^[\w.-]+$`)

// checkGroup checks the flags for an instance group: several processes, called instances, that share one job and divide
// its tables' buckets. It returns the group with Script set to the job's text and settings. It returns nil if --group
// is not given.
func checkGroup(
	cmd *cobra.Command, group command.Group, flags *common, files []string, plan *config.Plan,
) (*command.Group, error) {
	given := cmd.Flags().Changed
	switch {
	case !given("group") && (given("replaces") || given("group-timeout")):
		return nil, usagef("--replaces and --group-timeout need --group")
	case !given("group"):
		return nil, nil
	case !groupName.MatchString(group.Name):
		return nil, usagef("--group cannot be %q; use letters, digits, dots, - and _", group.Name)
	case group.Timeout < time.Second || group.Timeout > time.Hour:
		return nil, usagef("--group-timeout cannot be %s; give from 1s to 1h", group.Timeout)
	case plan.Job == nil || command.Coordinator(plan.Job) == nil:
		return nil, usagef("--group needs a job that reads Kafka, whose brokers coordinate the group")
	}
	// All instances of a group must run the same job, and they compare a fingerprint of this script.
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		group.Script += string(text) + "\n"
	}
	// Only the -D settings with these two prefixes can change what the job writes. The others, such as credentials and
	// the checkpoint interval, may differ between instances.
	for _, setting := range slices.Sorted(slices.Values(flags.settings)) {
		if strings.HasPrefix(setting, "merger.") || strings.HasPrefix(setting, "table.") {
			group.Script += setting + "\n"
		}
	}
	return &group, nil
}
