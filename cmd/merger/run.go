package main

import (
	"errors"
	"os"
	"regexp"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"merger/config"
	"merger/internal/pipeline"
	"merger/internal/script"
)

func runCommand() *cobra.Command {
	var flags common
	var stateFolder, profile string
	var untilCaughtUp bool
	var group script.Group
	command := &cobra.Command{
		Use:   "run JOB.sql...",
		Short: "Run a job until it is signalled or its sources end",
		Long: "Run a job until it is signalled or its sources end. Several files are read as one script.\n" +
			"The table records how far it has read, so running a job again goes on from there.",
		Example: "  merger run job.sql\n  merger run job.sql --until-caught-up -D execution.checkpointing.interval=1s\n" +
			"  merger run job.sql --group wide    # on each of several machines",
		Args: needJobFiles,
		RunE: func(command *cobra.Command, files []string) error {
			p, plan, err := flags.startJob(command, files)
			if err != nil {
				return err
			}
			if p.Group, err = checkGroup(command, group, &flags, files, plan); err != nil {
				return err
			}
			if stateFolder == "" {
				stateFolder = pipeline.DefaultState()
			} else {
				lock, err := pipeline.LockState(stateFolder)
				if err != nil {
					return err
				}
				defer lock.Close()
			}
			if plan.Job == nil {
				p.Log.Warn("no INSERT reads a source, so there is no job to keep running")
			}
			p.StateFolder, p.UntilCaughtUp, p.Watch = stateFolder, untilCaughtUp, p.console.watch
			p.Restartable, p.Patient = true, true
			return profiled(profile, func() error { return p.Run(command.Context(), plan) })
		},
	}
	flags.register(command, "info")
	command.Flags().BoolVar(&untilCaughtUp, "until-caught-up", false, "stop at what the sources hold when the job starts")
	command.Flags().StringVar(&stateFolder, "state-dir", "", "the `folder` for local state, which is only a cache (default: in the user's cache folder)")
	command.Flags().StringVar(&group.Name, "group", "", "share the job's buckets with the other instances that have this `name`")
	command.Flags().DurationVar(&group.Timeout, "group-timeout", 15*time.Second, "how long an instance may be silent or cut off before its buckets move")
	command.Flags().StringVar(&group.Replaces, "replaces", "", "join although the group runs the other job with this `fingerprint`, for a rolling upgrade")
	command.Flags().StringVar(&profile, "cpu-profile", "", "write a CPU profile to this `file`")
	return command
}

var groupName = regexp.MustCompile(`^[\w.-]+$`)

// checkGroup returns nil for a run that is in none.
func checkGroup(command *cobra.Command, group script.Group, flags *common, files []string, plan *config.Plan) (*script.Group, error) {
	switch given := command.Flags().Changed; {
	case !given("group") && (given("replaces") || given("group-timeout")):
		return nil, usagef("--replaces and --group-timeout need --group")
	case !given("group"):
		return nil, nil
	case !groupName.MatchString(group.Name):
		return nil, usagef("--group cannot be %q; use letters, digits, dots, - and _", group.Name)
	case group.Timeout < time.Second || group.Timeout > time.Hour:
		return nil, usagef("--group-timeout cannot be %s; give from 1s to 1h", group.Timeout)
	case plan.Job == nil || script.Coordinator(plan.Job) == nil:
		return nil, usagef("--group needs a job that reads Kafka, whose brokers keep the group")
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if group.Script += string(text) + "\n"; err != nil {
			return nil, err
		}
	}
	// The other settings are how an instance reaches the store, or how often it commits.
	for _, setting := range slices.Sorted(slices.Values(flags.settings)) {
		if strings.HasPrefix(setting, "merger.") || strings.HasPrefix(setting, "table.") {
			group.Script += setting + "\n"
		}
	}
	return &group, nil
}

// profiled does work under the CPU profiler, unless the file's name is "".
func profiled(name string, work func() error) error {
	if name == "" {
		return work()
	}
	file, err := os.Create(name)
	if err != nil {
		return usageError{err}
	}
	_ = pprof.StartCPUProfile(file) // It fails only if one is running.
	err = work()
	pprof.StopCPUProfile()
	return errors.Join(err, file.Close())
}
