package pages

import (
	"cmp"
	"fmt"
	"slices"
)

// Damage is one fault in the structure of the file.
type Damage struct {
	Kind DamageKind
	Page uint64
	// Text quotes nothing from the file but numbers.
	Text string
	// Lossy is true if records may be lost.
	Lossy bool
}

// DamageKind classifies a Damage.
type DamageKind string

// The kinds of damage, which package boltstate describes. The values are part of its JSON.
const (
	DamageEmpty       DamageKind = "empty"
	DamageTruncated   DamageKind = "truncated"
	DamageMeta        DamageKind = "meta"
	DamageFallback    DamageKind = "fallback"
	DamageFreelist    DamageKind = "freelist"
	DamagePage        DamageKind = "page"
	DamagePointer     DamageKind = "pointer"
	DamageUnreachable DamageKind = "unreachable"
)

// Loss is the keys of a bucket from From up to, but not including, To. An
// empty From or To leaves that end open; an empty Bucket is the top level.
type Loss struct {
	Bucket   []string
	From, To string
}

// Covers reports whether the record or bucket at path lies in the lost range.
func (l Loss) Covers(path []string) bool {
	n := len(l.Bucket)
	if len(path) <= n || !slices.Equal(path[:n], l.Bucket) {
		return false
	}
	return path[n] >= l.From && (l.To == "" || path[n] < l.To)
}

// maxDamage is how many faults Report lists one by one.
const maxDamage = 100

// Report returns the damage and losses found so far, in a stable order.
func (t *Tree) Report() ([]Damage, []Loss) {
	slices.SortFunc(t.Damage, func(a, b Damage) int {
		return cmp.Or(cmp.Compare(a.Page, b.Page), cmp.Compare(a.Text, b.Text))
	})
	slices.SortFunc(t.Lost, func(a, b Loss) int {
		return cmp.Or(slices.Compare(a.Bucket, b.Bucket), cmp.Compare(a.From, b.From))
	})
	damage := append(t.Snapshot.HeadDamage(), slices.Compact(t.Damage)...)
	if len(damage) > maxDamage {
		rest := damage[maxDamage:]
		summary := rest[0]
		summary.Text = fmt.Sprintf("%d more faults from page %d on", len(rest), summary.Page)
		summary.Lossy = slices.ContainsFunc(rest, func(d Damage) bool { return d.Lossy })
		damage = append(damage[:maxDamage], summary)
	}
	return damage, t.Lost
}
