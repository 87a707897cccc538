package text

import "testing"

func TestAppendPlainJSON(t *testing.T) {
	got := string(AppendPlainJSON([]byte("["), "\"é 日\\n\x7f\u009b\u202e\U000e0041\"\n]"))
	if want := `["é 日\n\u007f\u009b\u202e\udb40\udc41"` + "\n]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
