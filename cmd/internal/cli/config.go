package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/troupemq/troupe/cluster/config"
	"github.com/troupemq/troupe/cmd/internal/show"
)

func configCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "config",
		Short: "Print the settings that serve would use, and where each comes from",
		Args:  arguments,
		RunE: func(command *cobra.Command, _ []string) error {
			loaded, err := loadConfig(command)
			if err != nil {
				return err
			}
			return report(command, loaded.Settings, func(table show.Table) {
				table.Row("KEY", "VALUE", "FROM")
				for _, setting := range loaded.Settings {
					table.Row(setting.Key, setting.Value, setting.Source)
				}
			})
		},
	}
	config.AddFlags(command.Flags())
	addJSONFlag(command)
	return command
}

// loadConfig resolves the settings of a command that has config's flags, and prints the notices.
func loadConfig(command *cobra.Command) (config.Loaded, error) {
	loaded, err := config.Load(command.Flags(), os.Getenv)
	for _, notice := range loaded.Notices {
		notify(command, "troupe: %s", notice)
	}
	return loaded, err
}
