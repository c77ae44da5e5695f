package messages

// abridged marks a token that has passed through 32 bits. Whole tokens never grow so large.
const abridged = 1 << 63

// AbridgeToken fits a delivery's token into the 32 bits that RocketMQ's receipts have to spare. Tokens of one
// era stay distinct over four billion entries, and the large odd factor keeps those of nearby eras apart.
func AbridgeToken(token uint64) int32 { return int32(token + token>>32*0x9E3779B1) }

// AbridgedToken returns what a receipt presents in place of the token that was abridged to this.
func AbridgedToken(short int32) uint64 { return abridged | uint64(uint32(short)) }

// SameToken reports whether a receipt's token, whole or abridged, is that of a delivery.
func SameToken(presented, token uint64) bool {
	return token != 0 && (presented == token || presented == AbridgedToken(AbridgeToken(token)))
}
