//go:build !unix

package frame

func (*Input) awaitSocket() func() (int, error) { return nil }
