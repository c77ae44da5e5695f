package cli

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/troupemq/troupe/client"
	"github.com/troupemq/troupe/client/admin"
	"github.com/troupemq/troupe/cluster/config"
	"github.com/troupemq/troupe/cmd/internal/show"
)

func addRetentionFlags(command *cobra.Command) {
	command.Flags().String("retention", "", "keep messages for this `DURATION`, such as 7d, or \"default\" for the broker's")
	command.Flags().String("retention-size", "", "let messages go sooner once the topic is over this `SIZE`, such as 10GiB, or \"none\"")
}

func addPermissionFlags(command *cobra.Command) {
	command.Flags().Bool("deny-send", false, "refuse sends; =false allows them again")
	command.Flags().Bool("deny-consume", false, "refuse reads; =false allows them again")
}

// retention is the limits that a command's flags name. Zero is the broker's age, or no size.
type retention struct {
	age  *time.Duration
	size *int64
}

func retentionFlags(command *cobra.Command) (limits retention, err error) {
	flags := command.Flags()
	if text, _ := flags.GetString("retention"); flags.Changed("retention") {
		var age time.Duration
		if text = strings.TrimSpace(text); !strings.EqualFold(text, "default") {
			if age, err = config.ParseDuration(text); err != nil {
				return limits, fmt.Errorf("--retention is %q: %w, or default", text, err)
			}
		}
		limits.age = &age
	}
	if text, _ := flags.GetString("retention-size"); flags.Changed("retention-size") {
		var size uint64
		if text = strings.TrimSpace(text); !strings.EqualFold(text, "none") {
			// The library drops commas, which would make 1,5GB ten times too large.
			if size, err = humanize.ParseBytes(text); err != nil || size == 0 || size > math.MaxInt64 || strings.Contains(text, ",") {
				return limits, fmt.Errorf("--retention-size is %q: expected a size above zero, such as 500MiB or 1.5GB, or none", text)
			}
		}
		limits.size = new(int64(size))
	}
	return limits, nil
}

// confirmRetention asks before new limits that may delete messages which the topic has now.
func confirmRetention(command *cobra.Command, c *admin.Client, name string) error {
	limits, err := retentionFlags(command)
	if forced, _ := command.Flags().GetBool("force"); err != nil || forced || limits == (retention{}) {
		return err
	}
	topic, err := c.DescribeTopic(command.Context(), name)
	if err != nil || topic.Messages == 0 {
		return err
	}
	const question = "Let those of the %s in %s go that are %s, once every group has finished them?"
	held := amount(topic.Messages, "message")
	switch {
	case lowers(limits.size, topic.RetentionBytes):
		return confirm(command, question, held, name, "beyond "+humanize.IBytes(uint64(*limits.size))+" or past its age")
	case limits.age != nil && *limits.age == 0 && topic.Retention > 0:
		return confirm(command, question, held, name, "past the broker's default age")
	case lowers(limits.age, topic.Retention):
		oldest, err := c.FindMessages(command.Context(), admin.MessageQuery{Topic: name, Limit: 1})
		if err != nil || len(oldest.Messages) == 0 || time.Since(oldest.Messages[0].Stored) > *limits.age {
			return confirm(command, question, held, name, "older than "+limits.age.String())
		}
	}
	return nil
}

// lowers reports whether a limit is given, and is below the present one or replaces none.
func lowers[T ~int64](limit *T, present T) bool {
	return limit != nil && *limit > 0 && (present == 0 || *limit < present)
}

// topicPolicy returns the retention and permissions that a command's flags name.
func topicPolicy(command *cobra.Command) (options []client.TopicOption, err error) {
	flags := command.Flags()
	limits, err := retentionFlags(command)
	if err != nil {
		return nil, err
	}
	if limits.age != nil {
		options = append(options, client.WithRetention(*limits.age))
	}
	if limits.size != nil {
		options = append(options, client.WithRetentionBytes(*limits.size))
	}
	if deny, _ := flags.GetBool("deny-send"); flags.Changed("deny-send") {
		options = append(options, client.WithDenySend(deny))
	}
	if deny, _ := flags.GetBool("deny-consume"); flags.Changed("deny-consume") {
		options = append(options, client.WithDenyConsume(deny))
	}
	return options, nil
}

// policyJSON leaves out what is at its default.
type policyJSON struct {
	Retention      admin.Elapsed `json:"retention_seconds,omitzero"`
	RetentionBytes int64         `json:"retention_bytes,omitempty"`
	DenySend       bool          `json:"deny_send,omitempty"`
	DenyConsume    bool          `json:"deny_consume,omitempty"`
}

func policyView(topic client.Topic) policyJSON {
	return policyJSON{admin.Elapsed{Duration: topic.Retention}, topic.RetentionBytes, topic.DenySend, topic.DenyConsume}
}

func (p policyJSON) String() string {
	var parts []string
	if p.Retention.Duration > 0 {
		parts = append(parts, "retention "+p.Retention.String())
	}
	if p.RetentionBytes > 0 {
		parts = append(parts, "retention size "+humanize.IBytes(uint64(p.RetentionBytes)))
	}
	if p.DenySend {
		parts = append(parts, "sends denied")
	}
	if p.DenyConsume {
		parts = append(parts, "consuming denied")
	}
	return strings.Join(parts, ", ")
}

func topicDeleteCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete a topic with its messages",
		Args:  topicArguments,
		RunE: withClient(func(command *cobra.Command, c *admin.Client, args []string) error {
			topic, err := c.DescribeTopic(command.Context(), args[0])
			if err != nil {
				return err
			}
			what := fmt.Sprintf("topic %s with its %s", topic.Name, amount(topic.Messages, "message"))
			if err := confirm(command, "Delete %s?", what); err != nil {
				return err
			}
			if err := c.DeleteTopic(command.Context(), topic.Name); err != nil {
				return err
			}
			return reportDone(command, deletedJSON{Topic: topic.Name, Deleted: true}, "deleted %s", what)
		}),
	}
	addForceFlag(command)
	return clientCommand(command, briefPatience)
}

// topicRows has a column of settings only if some topic has any.
func topicRows(table show.Table, topics ...topicJSON) {
	headings := []any{"TOPIC", "QUEUES", "WRITE QUEUES", "MESSAGES"}
	columns := len(headings)
	for _, topic := range topics {
		if topic.policyJSON != (policyJSON{}) {
			columns = len(headings) + 1
		}
	}
	table.Row(append(headings, "SETTINGS")[:columns]...)
	for _, topic := range topics {
		table.Row([]any{topic.Name, topic.Queues, topic.WriteQueues, topic.Messages, cmp.Or(topic.String(), "-")}[:columns]...)
	}
}
