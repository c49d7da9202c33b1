package main

import (
	"errors"
	"os"
	"runtime/pprof"
	"time"

	"github.com/spf13/cobra"

	"merger/internal/command"
	"merger/internal/runtime"
)

func runCommand() *cobra.Command {
	var flags common
	var stateFolder, profile string
	var untilCaughtUp bool
	var group command.Group
	var web httpFlags
	cmd := &cobra.Command{
		Use:   "run JOB.sql...",
		Short: "Run a job until it is signalled or its sources end",
		Long: "Run a job until it is signalled or its sources end. Several files are read as one script.\n" +
			"The table records how far it has read, so running a job again goes on from there.",
		Example: "  merger run job.sql --http 9090\n  merger run job.sql --until-caught-up -D execution.checkpointing.interval=1s\n" +
			"  merger run job.sql --group wide    # on each of several machines",
		Args: needJobFiles,
		RunE: func(cmd *cobra.Command, files []string) error {
			p, plan, err := flags.startJob(cmd, files)
			if err != nil {
				return err
			}
			p.Group, err = checkGroup(cmd, group, &flags, files, plan)
			if err != nil {
				return err
			}
			if stateFolder == "" {
				stateFolder = runtime.DefaultState()
			} else {
				lock, err := runtime.LockState(stateFolder)
				if err != nil {
					return err
				}
				defer lock.Close()
			}
			if plan.Job == nil {
				p.Log.Warn("no INSERT reads a source, so there is no job to keep running")
			}
			stop, err := web.serve(p, group.Name)
			if err != nil {
				return err
			}
			defer stop()
			p.StateFolder = stateFolder
			p.UntilCaughtUp = untilCaughtUp
			p.Watch = p.console.watch
			p.Restartable = true
			p.Patient = true
			return profiled(profile, func() error { return p.Run(cmd.Context(), plan) })
		},
	}
	flags.register(cmd, "info")
	web.register(cmd)
	cmd.Flags().BoolVar(&untilCaughtUp, "until-caught-up", false, "stop at what the sources hold when the job starts")
	cmd.Flags().StringVar(&stateFolder, "state-dir", "", "the `folder` for local state, which is only a cache (default: in the user's cache folder)")
	cmd.Flags().StringVar(&group.Name, "group", "", "share the job's buckets with the other instances that have this `name`")
	cmd.Flags().DurationVar(&group.Timeout, "group-timeout", 15*time.Second, "how long an instance may be silent or cut off before its buckets move")
	cmd.Flags().StringVar(&group.Replaces, "replaces", "", "join although the group runs the other job with this `fingerprint`, for a rolling upgrade")
	cmd.Flags().StringVar(&profile, "cpu-profile", "", "write a CPU profile to this `file`")
	return cmd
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
