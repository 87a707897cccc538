package pages

import (
	"bytes"
	"slices"
)

// An Item is a record or a bucket. Its bytes are on loan from a walker.
type Item struct {
	Key []byte
	// Value is a record's value, or a bucket's header and inline leaf.
	Value    []byte
	IsBucket bool
	Sequence uint64
	// Children has a bucket's items in key order, once it is loaded.
	Children []Item
	// page and Offset say where Value is in the file.
	page   uint64
	Offset int64
}

// Child returns the record or bucket of this name, or nil.
func (it *Item) Child(key string) *Item {
	for i := range it.Children {
		if string(it.Children[i].Key) == key {
			return &it.Children[i]
		}
	}
	return nil
}

// Record returns the child of this name unless it is a bucket.
func (it *Item) Record(key string) *Item {
	if c := it.Child(key); c != nil && !c.IsBucket {
		return c
	}
	return nil
}

// bucketAt returns a bucket whose root is the page.
func bucketAt(page uint64) *Item {
	return &Item{IsBucket: true, Value: le.AppendUint64(le.AppendUint64(nil, page), 0)}
}

// EachRecord calls fn for the records in and below an item, which is at path.
func (it *Item) EachRecord(path []string, fn func([]string, *Item)) {
	if !it.IsBucket {
		fn(path, it)
	}
	for i := range it.Children {
		child := &it.Children[i]
		child.EachRecord(append(slices.Clip(path), string(child.Key)), fn)
	}
}

// Graft puts a record at the path below the item, adding buckets on the way.
func (it *Item) Graft(below []string, value []byte) {
	if it.IsBucket = len(below) > 0; !it.IsBucket {
		it.Value = value
		return
	}
	key := []byte(below[0])
	i, found := slices.BinarySearchFunc(it.Children, key, func(c Item, key []byte) int {
		return bytes.Compare(c.Key, key)
	})
	if !found {
		it.Children = slices.Insert(it.Children, i, Item{Key: key})
	}
	it.Children[i].Graft(below[1:], value)
}
