package messages

// AdminAnswer wraps the reply to an AdminRequest.
func AdminAnswer(reply *AdminReply) *Reply { return &Reply{Body: &Reply_Admin{Admin: reply}} }

// GroupInUse is the failure for deleting what a member would at once make again.
func GroupInUse(group, member string) error {
	return Fail(Code_CODE_CONFLICT, "group %q is in use by member %q; stop its consumers first", group, member)
}
