package main

import (
	"encoding/json"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by the Makefile.
var version = "devel"

func fullVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "devel" && info.Main.Version != "(devel)" && info.Main.Version != "" {
		return info.Main.Version
	}
	return version
}

func versionCommand() *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the release",
		Example: "  merger version\n  merger version --output jsonl",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			switch platform := runtime.GOOS + "/" + runtime.GOARCH; format {
			case "jsonl":
				return json.NewEncoder(cmd.OutOrStdout()).Encode(map[string]string{"version": fullVersion(), "go": runtime.Version(), "platform": platform})
			case "table":
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "merger %s, built with %s for %s\n", fullVersion(), runtime.Version(), platform)
				return err
			}
			return usagef("--output cannot be %q; the choices are table and jsonl", format)
		},
	}
	cmd.Flags().StringVar(&format, "output", "table", "the `format`: table or jsonl")
	return cmd
}
