package chaos

import "errors"

func pause(*member) error { return errors.ErrUnsupported }

func resume(*member) {}
