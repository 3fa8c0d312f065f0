package api

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
)

// WriteJSON writes what a json.Encoder would, but holds the text of only one item at a time.
func (l List[T]) WriteJSON(w io.Writer) error {
	out := bufio.NewWriterSize(w, 16<<10)
	separator := ""
	fmt.Fprint(out, `{"items":[`)
	for i := range l.Items {
		item, err := json.Marshal(&l.Items[i])
		if err == nil {
			_, err = fmt.Fprintf(out, "%s%s", separator, item)
		}
		if err != nil {
			return err
		}
		separator = ","
	}
	fmt.Fprintf(out, `],"total":%d}`+"\n", l.Total)
	return out.Flush()
}
