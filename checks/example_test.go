package checks_test

import (
	"fmt"
	"log"
	"os"

	"github.com/statedoctor/statedoctor/checks"
)

// A bundle from `statedoctor bundle` gives the same findings as the node that it was made on.
func ExampleReadBundle() {
	file, err := os.Open("../cmd/statedoctor/testdata/bundle-v1.json")
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()
	node, err := checks.ReadBundle(file)
	if err != nil {
		log.Fatal(err)
	}
	findings, _ := checks.Run(node)
	for _, f := range findings {
		if f.Fix != nil {
			fmt.Printf("%s %s (%s): %s\n", f.Severity, f.Check, f.Job, f.Fix.Safety)
		}
	}
	// Output:
	// error cni.stale-reservation (web): safe
	// error service.zombie (api): safe
	// warning alloc.orphaned (billing): safe
	// notice alloc.stale-pid (): safe
	// notice service.replayed-delete (indexer): safe
}
