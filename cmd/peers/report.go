package main

import "io"

func report([]string, io.Writer, io.Writer) error { return errUsage }
