package cluster

// block is a part of a job, with every field that the servers sent, known here or not.
type block = map[string]any

func textOf(b block, field string) string {
	text, _ := b[field].(string)
	return text
}

func isSet(value any) bool {
	switch v := value.(type) {
	case block:
		return len(v) > 0
	case []any:
		return len(v) > 0
	}
	return value != nil && value != "" && value != false && value != 0.0
}

// blocks returns a block, or the blocks of a list.
func blocks(value any) (found []block) {
	list, isList := value.([]any)
	if !isList {
		list = []any{value}
	}
	for _, item := range list {
		if b, ok := item.(block); ok {
			found = append(found, b)
		}
	}
	return found
}

func named(list any, name string) block {
	for _, b := range blocks(list) {
		if b["Name"] == name {
			return b
		}
	}
	return nil
}
