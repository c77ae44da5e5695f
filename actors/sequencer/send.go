package sequencer

import (
	"cmp"
	"iter"

	"github.com/troupemq/troupe/actors/state"
	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/messages/choose"
)

// SendOf returns what a request asks to have stored, or nil.
func SendOf(request *messages.Request) *messages.Send {
	if send := request.GetSend(); send != nil {
		return send
	}
	return request.GetInternal().GetMove()
}

// Send adds an admitted send or a move to the entry and returns its reply. If other broker groups may have stored
// some of its messages, it returns an *Inquiry instead, and must be called again with their answers.
func (s *Sequencer) Send(admitted *messages.Admitted, elsewhere *Answers) (*messages.Reply, error) {
	call, send := admitted.Call, SendOf(admitted.Call.Request)
	topic, err := s.state.Locate(send.Topic, send.Queue)
	if err != nil {
		return nil, err
	}
	if topic == nil {
		if err := cmp.Or(s.checkGroupTopic(send), s.fits(call.Request)); err != nil {
			return nil, err
		}
		topic = s.groupTopic(send.Topic)
	}
	// A repeat gets its receipts even if the topic has closed since, or the producer would think it lost.
	if latest := s.state.LatestSend(send.Producer, topic.ID, send.Queue); latest != nil && send.Sequence <= latest.Sequence {
		if send.Sequence < latest.Sequence {
			return nil, messages.Fail(messages.Code_CODE_CONFLICT, "send %d arrived after send %d of the same producer", send.Sequence, latest.Sequence)
		}
		return sentReply(latest.Sent), nil
	}
	if err := s.checkImportMark(topic, send.ImportMark); err != nil {
		return nil, err
	}
	runs, err := s.checkSend(topic, call.Request)
	if err != nil {
		return nil, err
	}
	sent := &messages.Sent{Receipts: make([]*messages.Receipt, 0, runs)}
	switch {
	case send.CopiesAt != nil:
		sent.Receipts = s.storeCopies(topic, call.Request)
	case admitted.Plain && topic.Settings.Priorities == 0 && !anyAstray(topic, send, call.Request.Records):
		for queue, records := range byQueue(send, call.Request.Records) {
			sent.Receipts = append(sent.Receipts, s.store(queueTarget(topic, queue), records))
		}
	default:
		if admitted.ReckonedMs != 0 {
			admitted.ReckonedMs = s.redate(call.Request.Records, admitted.ReckonedMs)
		}
		if sent.Receipts, err = s.storeEachOnce(topic, call, elsewhere); err != nil {
			return nil, err
		}
	}
	if send.ImportMark != nil {
		s.emit(&messages.Command{Kind: &messages.Command_NoteImport{NoteImport: &messages.NoteImport{TopicId: topic.ID, Mark: send.ImportMark.CloneVT()}}})
	}
	if send.Producer != 0 {
		s.begin()
		mark := &messages.ProducerMark{Producer: send.Producer, TopicId: topic.ID, Queue: send.Queue, Sequence: send.Sequence, Sent: sent}
		s.state.Mark(mark)
		s.commands.Producers = append(s.commands.Producers, mark)
	}
	if call.Pooled {
		s.pooled = append(s.pooled, call.Request.Records)
	}
	return sentReply(sent), nil
}

// storeCopies stores another broker's messages under the store times that they state.
func (s *Sequencer) storeCopies(topic *state.Topic, request *messages.Request) (receipts []*messages.Receipt) {
	var stated []int64
	for record := range messages.Records(request.Records) {
		stated = append(stated, record.StoreMs())
	}
	for queue, records := range byQueue(request.GetSend(), request.Records) {
		receipts = append(receipts, s.store(queueTarget(topic, queue), records))
	}
	if s.state.Level() < messages.ErrMigrationLevel.Needed {
		return receipts
	}
	for record := range messages.Records(request.Records) {
		if stated[0] > 0 {
			record.SetStoreMs(min(stated[0], record.StoreMs()))
		}
		stated = stated[1:]
	}
	return receipts
}

// checkSend also counts the runs of records that are bound for one queue.
func (s *Sequencer) checkSend(topic *state.Topic, request *messages.Request) (runs int, err error) {
	send := SendOf(request)
	if err := s.checkMapping(topic, send, request.Records); err != nil {
		return 0, err
	}
	for queue, records := range byQueue(send, request.Records) {
		// A move was accepted when it was sent, so only a queue that is not here can refuse it.
		if err := s.accepts(topic, send, queue, records); err != nil && (request.GetSend() != nil || messages.CodeOf(err).NoQueue()) {
			return 0, err
		}
		runs++
	}
	if err := s.fits(request); err != nil || request.GetSend() == nil {
		return runs, err
	}
	if topic.Settings.Compacted && send.CopiesAt == nil {
		if err := checkKeys(topic, send, request.Records); err != nil {
			return 0, err
		}
	}
	if topic.Settings.QuotaBytes != 0 || s.crowded() {
		return runs, s.takeRoom(topic, uint64(len(request.Records)))
	}
	return runs, nil
}

func sentReply(sent *messages.Sent) *messages.Reply {
	return &messages.Reply{Body: &messages.Reply_Sent{Sent: sent}}
}

// byQueue iterates over the runs of a send's records that are bound for one queue.
func byQueue(send *messages.Send, records []byte) iter.Seq2[uint32, []byte] {
	return func(yield func(uint32, []byte) bool) {
		if !send.Spread {
			yield(send.Queue, records)
			return
		}
		for len(records) > 0 {
			queue, size := messages.Record(records).QueueID(), 0
			for record := range messages.Records(records) {
				if record.QueueID() != queue {
					break
				}
				size += len(record)
			}
			if !yield(queue, records[:size]) {
				return
			}
			records = records[size:]
		}
	}
}

func (s *Sequencer) accepts(topic *state.Topic, send *messages.Send, queue uint32, records []byte) error {
	if _, local := topic.LocalID(queue); !local {
		_, err := s.state.Locate(send.Topic, queue)
		return err
	}
	if send.WaitingCopies {
		return s.checkMigrationLevel()
	}
	if send.CopiesAt == nil {
		return writable(topic, queue, records)
	}
	if end := topic.Queue(queue).Max; end != *send.CopiesAt {
		return messages.Fail(messages.Code_CODE_CONFLICT, "queue %d of topic %q ends at offset %d, not %d", queue, send.Topic, end, *send.CopiesAt)
	}
	return nil
}

// checkPlacement checks the properties that have a say in a record's queue. Another broker has accepted a waiting copy,
// and to refuse it would hold up the cutover for good.
func (s *Sequencer) checkPlacement(topic *messages.Topic, send *messages.Send, queue uint32, properties messages.Properties) error {
	if send == nil || send.WaitingCopies || messages.IsGroupTopic(topic.Name) {
		return nil
	}
	var priority, liteTopic, orderingKey []byte
	for name, value := range properties.All() {
		switch string(name) {
		case messages.PropertyPriority:
			priority = value
		case messages.PropertyLiteTopic:
			liteTopic = value
		case messages.PropertyOrderingKey:
			orderingKey = value
		}
	}
	switch {
	case liteTopic != nil && (priority != nil || len(orderingKey) > 0):
		return messages.Fail(messages.Code_CODE_BAD_REQUEST, "a lite topic has one order, so its messages can have neither a priority nor an ordering key")
	case liteTopic != nil:
		return s.checkLiteSend(topic, queue, string(liteTopic))
	case priority != nil && send.Repeats != messages.Repeats_REPEATS_UNRECOGNISED: // RocketMQ takes any from its remoting clients.
		return checkPriority(topic, properties)
	}
	return nil
}

func (s *Sequencer) checkLiteSend(topic *messages.Topic, queue uint32, name string) error {
	if s.state.Level() < messages.ErrLiteLevel.Needed {
		return messages.ErrLiteLevel
	}
	if topic.Compacted {
		return messages.Fail(messages.Code_CODE_BAD_REQUEST, "topic %q is compacted, so it can have no lite topics", topic.Name)
	}
	if own := choose.LiteQueue(topic, messages.KeyHash(name)); queue != own {
		return messages.Fail(messages.Code_CODE_BAD_REQUEST, "lite topic %.64q lies in queue %d of topic %q, not in queue %d; send to it through gRPC or the Go client", name, own, topic.Name, queue)
	}
	return messages.CheckLiteTopic(name)
}

// checkPriority refuses one that would have no effect.
func checkPriority(topic *messages.Topic, properties messages.Properties) error {
	if _, valid := choose.Priority(properties); !valid {
		return messages.Fail(messages.Code_CODE_BAD_REQUEST, "the priority %q is not a whole number from 0 up", messages.Text(properties.Get(messages.PropertyPriority), 64))
	}
	if topic.Priorities == 0 {
		return messages.Fail(messages.Code_CODE_BAD_REQUEST, "topic %q has no priorities; a topic gets them when it is made, by troupe topic create --priorities N", topic.Name)
	}
	return nil
}

// onlyLite recognises the records that a closed queue still takes, since lite topics never move.
func onlyLite(records []byte) bool {
	for record := range messages.Records(records) {
		if _, lite := choose.LiteKey(record.Properties()); !lite {
			return false
		}
	}
	return true
}

func writable(topic *state.Topic, queue uint32, records []byte) error {
	switch settings := topic.Settings; {
	case settings.DenySend:
		return messages.Fail(messages.Code_CODE_FORBIDDEN, "topic %q does not allow sending", settings.Name)
	case queue >= settings.WriteQueues && !onlyLite(records):
		return messages.Fail(messages.Code_CODE_QUEUE_NOT_FOUND, "queue %d of topic %q is closed to sends", queue, settings.Name)
	}
	return nil
}

// checkGroupTopic judges a send that would make a retry or dead-letter topic. One that belongs to no known group counts as
// a group, and is made only where a first send makes any topic.
func (s *Sequencer) checkGroupTopic(send *messages.Send) error {
	group, _ := messages.GroupOfTopic(send.Topic)
	switch {
	case s.state.Groups[group] != nil || s.state.GroupSettings(group) != nil:
		return nil
	case !s.settings.AutoCreate && send.CopiesAt == nil:
		return messages.Fail(messages.Code_CODE_TOPIC_NOT_FOUND, "topic %q does not exist: there is no group %q, and this broker creates no topic on a first send", send.Topic, group)
	case len(s.state.Groups)+len(s.state.Topics)-s.state.Catalog.TopicCount() >= messages.MaxGroups:
		return tooManyGroups()
	}
	return messages.CheckGroup(group)
}

// groupTopic returns a retry or dead-letter topic, making it on first use.
func (s *Sequencer) groupTopic(name string) *state.Topic {
	if s.state.Topics[name] == nil {
		s.emit(&messages.Command{Kind: &messages.Command_OpenGroupTopic{OpenGroupTopic: name}, Position: s.openingAt(s.state.Level())})
	}
	return s.state.Topics[name]
}

// storeOrHold stores a record in its queue, or holds it back if it has a due time.
func (s *Sequencer) storeOrHold(topic *state.Topic, queue uint32, record messages.Record) *messages.Receipt {
	queue = choose.ByPriority(topic.Settings, queue, record.Properties())
	if record.DueMs() == 0 {
		return s.store(queueTarget(topic, queue), record)
	}
	heldID := uint64(messages.DelayedTopicID)
	if record.IsHalf() {
		heldID = messages.HalfTopicID
	}
	receipt := s.store(s.heldTarget(heldID, queue), record)
	receipt.Queue, receipt.Held, receipt.DueMs = queue, true, record.DueMs()
	s.noteRetry(topic, receipt.Ticket())
	return receipt
}
