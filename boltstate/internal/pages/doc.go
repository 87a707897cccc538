// Package pages reads a bbolt file without bbolt, which can crash on a damaged one.
// It checks every page, says which keys damage has cost, and searches the rest of
// the file for copies of them. It knows nothing of Nomad's records, and never writes.
package pages
