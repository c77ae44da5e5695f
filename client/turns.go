package client

// maxTurns limits a broker group's pulls that have work to do at once. Without it the pulls of very many
// queues would wait in the broker until they all timed out. Those that are expected to park take no turn.
const maxTurns = 512

// turnState is where a window stands in its share's line for pulling.
type turnState uint8

const (
	noTurn turnState = iota
	awaitsTurn
	hasTurn
)

// takeTurn reports whether a window may pull now. If not, it is nudged when it may.
func (b *board) takeTurn(w *window) bool {
	switch s := w.share; {
	case w.turn != noTurn:
	case s.turns < maxTurns:
		w.turn = hasTurn
		s.turns++
	default:
		w.turn, s.line = awaitsTurn, append(s.line, w)
	}
	return w.turn == hasTurn
}

// passTurn gives a window's turn, if it has one, to the window that has waited longest.
func (b *board) passTurn(w *window) {
	if w.turn != hasTurn {
		return
	}
	w.turn = noTurn
	s := w.share
	for len(s.line) > 0 {
		next := s.line[0]
		if s.line[0], s.line = nil, s.line[1:]; !next.sealed {
			next.turn = hasTurn
			b.nudge(next)
			return
		}
	}
	s.turns--
}
