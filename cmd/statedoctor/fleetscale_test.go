package main

import (
	"fmt"
	"testing"

	"github.com/statedoctor/statedoctor/internal/report"
)

// BenchmarkMerge5000 merges real reports of 5,000 nodes, from files and through the API of a
// fake cluster in memory. One node in ten has all the demo's faults. The rest were repaired at their last start.
func BenchmarkMerge5000(b *testing.B) {
	const nodes = 5000
	bench := newBench(b, "demo")
	sick := bench.run("scan", "--format=json").exits(report.ExitFindings).stdout
	bench.run("prestart")
	bench.run("repair", "--yes").exits(report.ExitClean)
	repaired := bench.run("scan", "--format=json").exits(report.ExitClean).stdout

	cluster, args, size := newFakeCluster(bench), []string{"report"}, 0
	for i := range nodes {
		scan := repaired
		if i%10 == 0 {
			scan = sick
		}
		client := cluster.add(fmt.Sprint("node", i), scan)
		args, size = append(args, bench.path("reports", client.ID+".json")), size+len(scan)
		bench.write(args[i+1], client.stdout[0])
	}
	for _, args := range [][]string{args, {"fleet", "--address", serverHTTP}} {
		b.Run(args[0], func(b *testing.B) {
			for b.Loop() {
				bench.run(args...).exits(report.ExitFindings, "5000 nodes: 500 with errors or warnings, 4500 with fixes at the last start")
			}
			b.ReportMetric(float64(size>>20), "MiB-of-reports")
		})
	}
}
