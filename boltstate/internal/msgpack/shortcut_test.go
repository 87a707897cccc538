package msgpack

import (
	"fmt"
	"strings"
	"testing"
)

// The shortcuts may only save time: with any one byte changed, a value is judged as it is without them.
func TestShortcutsChangeNoVerdict(t *testing.T) {
	const table = "Outer Any:any Count:int8 Doc:@Inner Done:bool Float:float Inner:Inner List:[]Inner Map:{}text Name:text Padding:text\nInner At:time Data:bytes Size:uint\n"
	quick, plain := ParseShapes(table), ParseShapes(table)
	for _, s := range plain {
		s.first = nil
		for i := range s.Fields {
			s.Fields[i].next = nil
		}
	}
	inner := Object{"At": nil, "Data": "abc", "Size": 300}
	sound := Encode(Object{
		"Any": 1, "Count": 5, "Doc": "", "Done": true, "Float": 1, "Inner": inner,
		"List": []Object{inner, nil}, "Map": Object{}, "Name": "n", "Padding": strings.Repeat("p", 64),
	})
	verdict := func(value []byte, shapes Shapes) string {
		d := NewDecoder(value, shapes["Outer"])
		d.Check(d.Want)
		// The rest of an error names the last field that took the long way.
		why, _, _ := strings.Cut(fmt.Sprint(d.Err), ", near field")
		return fmt.Sprint(why, " ", d.pos)
	}
	if got, want := verdict(sound, quick), fmt.Sprint("<nil> ", len(sound)); got != want {
		t.Fatalf("the sound value gives %q, want %q", got, want)
	}
	for at := range sound {
		value := append([]byte{}, sound...)
		for b := range 256 {
			value[at] = byte(b)
			if got, want := verdict(value, quick), verdict(value, plain); got != want {
				t.Fatalf("with %#x at byte %d: %q, but %q without shortcuts", b, at, got, want)
			}
		}
	}
}
