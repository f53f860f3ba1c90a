package main

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"waldex/testenv"
)

// costs is what some work took in each of its runs.
type costs struct {
	wall, cpu    []time.Duration
	memory, disk []int64
}

func (c *costs) add(wall time.Duration, usage testenv.Usage, disk int64) {
	c.wall, c.cpu = append(c.wall, wall), append(c.cpu, usage.CPU)
	c.memory, c.disk = append(c.memory, usage.PeakRSS), append(c.disk, disk)
}

// work records a piece of work of a node that was running before.
func (c *costs) work(node *testenv.Node, do func()) {
	before := must(node.Usage())
	took := timed(do)
	usage := must(node.Usage())
	usage.CPU -= before.CPU
	c.add(took, usage, diskUse(node.DataDir))
}

func (c *costs) took() time.Duration { return median(c.wall) }

// fastest is what another side is held against.
func (c *costs) fastest() time.Duration { return slices.Min(c.wall) }

// peak is the worst of the runs, since a limit on memory must hold in each.
func (c *costs) peak() int64 { return slices.Max(c.memory) }

func (c *costs) String() string {
	return fmt.Sprintf("%.1f s, %.1f CPU s, %.0f MB resident, %.0f MB on disk",
		c.took().Seconds(), median(c.cpu).Seconds(), float64(c.peak())/megabyte, float64(median(c.disk))/megabyte)
}

// last is the latest run alone.
func (c *costs) last() *costs {
	n := len(c.wall) - 1
	return &costs{wall: c.wall[n:], cpu: c.cpu[n:], memory: c.memory[n:], disk: c.disk[n:]}
}

func together(usages ...testenv.Usage) (sum testenv.Usage) {
	for _, usage := range usages {
		sum.PeakRSS, sum.CPU = sum.PeakRSS+usage.PeakRSS, sum.CPU+usage.CPU
	}
	return sum
}

func diskUse(dir string) (bytes int64) {
	check(filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			// A compaction may have removed the file meanwhile.
			if info, gone := entry.Info(); gone == nil {
				bytes += info.Size()
			}
		}
		return err
	}))
	return bytes
}
