package pages

import (
	"errors"
	"fmt"
)

var (
	faultFreelist      = &fault{DamageFreelist, "is not a freelist page"}
	faultFreelistEntry = &fault{DamageFreelist, "lists a page twice, or one that the file does not have"}
)

// readFreelist returns the free pages, and adds the list's own to used.
func (s *Snapshot) readFreelist(used pageSet) (pageSet, error) {
	id := s.newest.freelist()
	if id < firstDataPage || id >= s.highWater || used.has(id) {
		return nil, faultFreelist
	}
	if id >= s.pages() {
		return nil, faultCut
	}
	buf, offset := make([]byte, 64<<10), int64(id)*s.pageSize
	if err := s.readAt(buf[:pageHeaderSize+8], offset); err != nil {
		return nil, err
	}
	pages, count := uint64(le.Uint32(buf[12:]))+1, uint64(le.Uint16(buf[10:]))
	start := int64(pageHeaderSize)
	if count == 0xffff {
		count, start = le.Uint64(buf[start:]), start+8
	}
	if le.Uint64(buf) != id || le.Uint16(buf[8:]) != flagFreelist || pages > s.pages()-id ||
		count > uint64(int64(pages)*s.pageSize-start)/8 {
		return nil, faultFreelist
	}
	for page := id; page < id+pages; page++ {
		if used.has(page) {
			return nil, faultFreelist
		}
	}

	free := newPageSet(s.pages())
	for offset += start; count > 0; {
		chunk := buf[:min(count*8, uint64(len(buf)))]
		if err := s.readAt(chunk, offset); err != nil {
			return nil, err
		}
		for i := 0; i < len(chunk); i += 8 {
			if page := le.Uint64(chunk[i:]); page < firstDataPage || page >= s.highWater || !free.add(page) {
				return nil, faultFreelistEntry
			}
		}
		offset, count = offset+int64(len(chunk)), count-uint64(len(chunk)/8)
	}
	for page := id; page < id+pages; page++ {
		used.add(page)
	}
	return free, nil
}

// CheckFreelist checks that each page is either in use or free, after the
// tree has been walked. A search for salvage uses the list only if it can be believed.
func (t *Tree) CheckFreelist() error {
	s := t.Snapshot
	if s.newest == nil || s.newest.freelist() == noFreelist {
		return nil
	}
	free, err := s.readFreelist(t.used)
	if f, ok := errors.AsType[*fault](err); ok {
		text := fmt.Sprintf("the freelist, page %d, %s", s.newest.freelist(), f.text)
		t.Damage = append(t.Damage, Damage{DamageFreelist, s.newest.freelist(), text, false})
		return nil
	} else if err != nil {
		return err
	}

	var both, neither []uint64
	for page := uint64(firstDataPage); page < s.pages(); page++ {
		switch isFree, isUsed := free.has(page), t.used.has(page); {
		case isFree && isUsed:
			both = append(both, page)
		case !isFree && !isUsed:
			neither = append(neither, page)
		}
	}
	if len(both) > 0 {
		text := fmt.Sprintf("the freelist names %s in use", describePages(both))
		t.Damage = append(t.Damage, Damage{DamageFreelist, both[0], text, false})
	} else {
		t.free = free
	}
	// Pages below a lost one are unreachable as a matter of course.
	if len(neither) > 0 && len(t.Lost) == 0 {
		text := fmt.Sprintf("nothing points to %s not free either", describePages(neither))
		t.Damage = append(t.Damage, Damage{DamageUnreachable, neither[0], text, s.anyTreePage(neither)})
	}
	return nil
}

func describePages(pages []uint64) string {
	if len(pages) == 1 {
		return fmt.Sprintf("page %d, which is", pages[0])
	}
	return fmt.Sprintf("%d pages from page %d on, which are", len(pages), pages[0])
}

// anyTreePage reports whether any of the pages may hold records. If so, a
// pointer to it may have been bent to a stale page that merely looks right.
func (s *Snapshot) anyTreePage(pages []uint64) bool {
	empty := newArena()
	for _, page := range pages {
		mem := empty
		_, err := s.node(page, &mem)
		if _, isFault := errors.AsType[*fault](err); !isFault {
			return true
		}
	}
	return false
}
