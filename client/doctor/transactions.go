package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/troupemq/troupe/client/admin"
)

const (
	// examinedTransactions is how many of each broker group's oldest are looked at.
	examinedTransactions = 1000
	// uncheckedAfter lets a producer restart unremarked.
	uncheckedAfter = time.Minute
)

// openTransactions finds nothing while a broker group is down, which has a finding of its own.
func openTransactions(ctx context.Context, c *admin.Client, others []Finding) ([]Finding, error) {
	if slices.ContainsFunc(others, func(finding Finding) bool { return finding.Rule == "broker-group-down" }) {
		return nil, nil
	}
	open, err := c.Transactions(ctx, admin.TransactionQuery{Limit: examinedTransactions})
	var findings []Finding
	for _, t := range open {
		finding := Finding{
			Subject: t.ProducerGroup, Command: command("transaction list", nil, "--producer-group="+t.ProducerGroup),
			Evidence: []string{fmt.Sprintf("the oldest is %s in %s, sent %v ago, which has had %s",
				nameOf(t.ID, t.Key), t.Topic, about(time.Since(t.Stored)), count(t.Checks, "check"))},
		}
		switch {
		case t.Undecided:
			finding.Rule, finding.Summary = "undecided-transactions", fmt.Sprintf("producer group %s has transactions that its last check left undecided", t.ProducerGroup)
			finding.Advice = "Look up what became of each, and end it with troupe transaction commit or troupe transaction rollback."
		case !t.NextCheck.IsZero() && time.Since(t.NextCheck) >= uncheckedAfter:
			finding.Rule, finding.Summary = "unchecked-transactions", fmt.Sprintf("producer group %s has open transactions and no producer to ask about them", t.ProducerGroup)
			finding.Advice = "Start a producer of the group, or end each with troupe transaction commit or troupe transaction rollback."
		default:
			continue
		}
		if !slices.ContainsFunc(findings, func(other Finding) bool { return other.Rule == finding.Rule && other.Subject == finding.Subject }) {
			findings = append(findings, finding)
		}
	}
	return findings, err
}
