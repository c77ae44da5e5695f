package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupemq/troupe/client"
	"github.com/troupemq/troupe/client/admin"
	"github.com/troupemq/troupe/cmd/internal/show"
	"github.com/troupemq/troupe/messages"
)

func topicCommand() *cobra.Command {
	return parentCommand("topic", "Create, change and inspect topics",
		topicCreateCommand(),
		topicListCommand(),
		topicDescribeCommand(),
		topicUpdateCommand(),
		topicDeleteCommand(),
	)
}

type topicJSON struct {
	Name         string      `json:"name"`
	Queues       int         `json:"queues"`
	WriteQueues  int         `json:"write_queues"`
	Messages     uint64      `json:"messages"`
	Created      time.Time   `json:"created,omitzero"`
	QueueDetails []queueJSON `json:"queue_details,omitempty"`
	policyJSON
}

type queueJSON struct {
	Queue     int    `json:"queue"`
	Broker    string `json:"broker"`
	MinOffset uint64 `json:"min_offset"`
	MaxOffset uint64 `json:"max_offset"`
}

func topicView(topic client.Topic) topicJSON {
	view := topicJSON{
		Name: topic.Name, Queues: topic.Queues, WriteQueues: topic.WriteQueues, Messages: topic.Messages, Created: topic.Created.UTC(),
		policyJSON: policyView(topic),
	}
	for _, q := range topic.QueueDetails {
		view.QueueDetails = append(view.QueueDetails, queueJSON{q.Queue, q.Broker, q.MinOffset, q.MaxOffset})
	}
	return view
}

func reportTopic(command *cobra.Command, topic client.Topic) error {
	view := topicView(topic)
	return report(command, view, func(table show.Table) { topicRows(table, view) })
}

// topicOptions returns the settings that the flags of create or update name.
func topicOptions(command *cobra.Command) (options []client.TopicOption, err error) {
	if options, err = topicPolicy(command); err != nil {
		return nil, err
	}
	if queues, _ := command.Flags().GetInt("queues"); command.Flags().Changed("queues") {
		options = append(options, client.WithQueues(queues))
		err = checkRange("queues", queues, 1, messages.MaxQueues)
	}
	return options, err
}

func topicCreateCommand() *cobra.Command {
	var options []client.TopicOption
	command := &cobra.Command{
		Use:   "create NAME",
		Short: "Create a topic",
		Args:  topicArguments,
		PreRunE: func(command *cobra.Command, _ []string) (err error) {
			options, err = topicOptions(command)
			return err
		},
		RunE: withClient(func(command *cobra.Command, c *admin.Client, args []string) error {
			topic, err := c.CreateTopic(command.Context(), args[0], options...)
			if err != nil {
				return err
			}
			return reportTopic(command, topic)
		}),
	}
	command.Flags().Int("queues", 0, "make `N` queues (default: the broker's, which is 4 unless set)")
	addRetentionFlags(command)
	return clientCommand(command, briefPatience)
}

func topicUpdateCommand() *cobra.Command {
	var options []client.TopicOption
	command := &cobra.Command{
		Use:   "update NAME",
		Short: "Change a topic's queues, retention or permissions",
		Args:  topicArguments,
		PreRunE: func(command *cobra.Command, _ []string) (err error) {
			if options, err = topicOptions(command); err == nil && len(options) == 0 {
				return errors.New("nothing to change; pass --queues, --retention, --retention-size, --deny-send or --deny-consume")
			}
			return err
		},
		RunE: withClient(func(command *cobra.Command, c *admin.Client, args []string) error {
			if err := confirmRetention(command, c, args[0]); err != nil {
				return err
			}
			topic, err := c.UpdateTopic(command.Context(), args[0], options...)
			if err == nil {
				topic, err = c.DescribeTopic(command.Context(), args[0]) // Only this counts the messages.
			}
			if err != nil {
				return err
			}
			topic.QueueDetails = nil
			return reportTopic(command, topic)
		}),
	}
	command.Flags().Int("queues", 0, "send to `N` queues; none is removed, but ordering keys move")
	addRetentionFlags(command)
	addPermissionFlags(command)
	addForceFlag(command)
	return clientCommand(command, briefPatience)
}

func topicListCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use:   "list",
		Short: "List the topics",
		Args:  arguments,
		RunE: withClient(func(command *cobra.Command, c *admin.Client, _ []string) error {
			topics, err := c.Topics(command.Context())
			views := make([]topicJSON, len(topics))
			for i, topic := range topics {
				views[i] = topicView(topic)
			}
			return reportPartial(command, views, err, func(table show.Table) { topicRows(table, views...) })
		}),
	}, briefPatience)
}

func topicDescribeCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use:   "describe NAME",
		Short: "Show a topic and the offsets in each of its queues",
		Args:  topicArguments,
		RunE: withClient(func(command *cobra.Command, c *admin.Client, args []string) error {
			topic, err := c.DescribeTopic(command.Context(), args[0])
			if err != nil {
				return err
			}
			view := topicView(topic)
			return report(command, view, func(table show.Table) {
				topicRows(table, view)
				table.Row()
				table.Row("QUEUE", "BROKER", "MIN OFFSET", "MAX OFFSET")
				for _, q := range view.QueueDetails {
					table.Row(q.Queue, q.Broker, q.MinOffset, q.MaxOffset)
				}
			})
		}),
	}, briefPatience)
}
