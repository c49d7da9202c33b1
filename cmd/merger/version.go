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

// fullVersion returns the version from the Makefile, or else the module's version that the Go toolchain has recorded.
func fullVersion() string {
	if version != "devel" {
		return version
	}
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Main.Version == "" || info.Main.Version == "(devel)" {
		return version
	}
	return info.Main.Version
}

func versionCommand() *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print merger's version",
		Example: "  merger version\n  merger version --output jsonl",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			out := cmd.OutOrStdout()
			platform := runtime.GOOS + "/" + runtime.GOARCH
			switch format {
			case "jsonl":
				fields := map[string]string{"version": fullVersion(), "go": runtime.Version(), "platform": platform}
				return json.NewEncoder(out).Encode(fields)
			case "table":
				_, err := fmt.Fprintf(out, "merger %s, built with %s for %s\n",
					fullVersion(), runtime.Version(), platform)
				return err
			}
			return usagef("--output cannot be %q; the choices are table and jsonl", format)
		},
	}
	cmd.Flags().StringVar(&format, "output", "table", "the `format`: table or jsonl")
	return cmd
}
