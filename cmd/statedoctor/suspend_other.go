//go:build !unix

package main

import "os"

var suspendSignals []os.Signal
