package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"
	"go.uber.org/zap/zapcore"

	"merger/internal/command/demo"
)

func demoCommand() *cobra.Command {
	var folder string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Join and merge four streams from an embedded Kafka, and show the table",
		Long: `Join and merge four out-of-order streams from an embedded Kafka broker, and show the resulting table.
The demo needs no other software. It leaves its job.sql and its warehouse behind, for you to look at.`,
		Example: "  merger demo --dir demo\n  merger sql --warehouse demo/warehouse 'SELECT COUNT(*) FROM wide'",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if folder == "" {
				folder, err = os.MkdirTemp("", "merger-demo-")
				if err != nil {
					return err
				}
			}
			log := newConsole(cmd.ErrOrStderr(), false).logger(zapcore.WarnLevel)
			err = demo.Run(cmd.Context(), folder, cmd.OutOrStdout(), log)
			if errors.Is(err, demo.ErrOccupied) {
				return usageError{err}
			}
			return err
		},
	}
	cmd.Flags().StringVar(&folder, "dir", "", "the `folder` to work in (default: a new temporary folder)")
	return cmd
}
