package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/statedoctor/statedoctor/internal/text"
)

// MaxReportBytes bounds one file of reports. 10,000 findings take about 7 MiB.
const MaxReportBytes = 256 << 20

// NodeReport is the output of scan or of forecast. That of scan has no forecast in it.
type NodeReport = ForecastDocument

// ErrEmpty is a file with no report in it, as a node that did not answer leaves behind.
var ErrEmpty = errors.New("is empty")

// ReadScans reads the reports in a named file: one, several in a row, or an array of
// them. With an error, it returns those that came before the fault.
func ReadScans(file string, raw []byte) (scans []*NodeReport, err error) {
	raw = bytes.TrimSpace(text.FromFile(raw))
	decoder := json.NewDecoder(bytes.NewReader(raw))
	inArray := bytes.HasPrefix(raw, []byte("["))
	if inArray {
		_, _ = decoder.Token() // It is the bracket.
	}
	for decoder.More() {
		var d NodeReport
		switch err := decoder.Decode(&d); {
		case d.Schema > Schema:
			return scans, fmt.Errorf("%s has schema %d, which needs a newer statedoctor", file, d.Schema)
		case err != nil:
			return scans, fmt.Errorf("%s is not the output of scan --format json: %w", file, err)
		case !d.isScan():
			return scans, fmt.Errorf("%s is not the output of scan --format json", file)
		}
		scans = append(scans, &d)
	}
	switch rest := string(bytes.TrimSpace(raw[decoder.InputOffset():])); {
	case inArray && rest != "]" || !inArray && rest != "":
		return scans, fmt.Errorf("%s is cut short, or has more than reports in it", file)
	case len(scans) == 0:
		return nil, fmt.Errorf("%s %w", file, ErrEmpty)
	}
	return scans, nil
}

// isScan tells a report from other JSON. Only a report has "unchecked": the
// output of show has findings too, but those of one allocation.
func (d *Document) isScan() bool { return d.Schema > 0 && d.Findings != nil && d.Unchecked != nil }
