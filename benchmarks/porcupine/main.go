// The checker benchmark's peer: Porcupine, on a register per key.
//
// It reads lines of "write key value start end", all integers, and prints JSON.
// Only the check is timed, and not the reading.
package main

import (
	"bufio"
	"encoding/json"
	"log"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/anishathalye/porcupine"
)

type access struct {
	write      bool
	key, value int64 // value 0 means absent
}

var registers = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		byKey := map[int64][]porcupine.Operation{}
		for _, operation := range history {
			key := operation.Input.(access).key
			byKey[key] = append(byKey[key], operation)
		}
		return slices.Collect(maps.Values(byKey))
	},
	Init: func() any { return int64(0) },
	Hash: func(state any) uint64 { return uint64(state.(int64)) },
	Step: func(state, input, _ any) (bool, any) {
		step := input.(access)
		if step.write {
			return true, step.value
		}
		return step.value == state.(int64), state
	},
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func readHistory(path string) (history []porcupine.Operation) {
	lines := bufio.NewScanner(must(os.Open(path)))
	for lines.Scan() {
		var cells [5]int64
		for index, text := range strings.Fields(lines.Text()) {
			cells[index] = must(strconv.ParseInt(text, 10, 64))
		}
		input := access{cells[0] == 1, cells[1], cells[2]}
		history = append(history, porcupine.Operation{Input: input, Call: cells[3], Return: cells[4]})
	}
	return must(history, lines.Err())
}

func usage() (self syscall.Rusage, cpuSeconds float64) {
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &self)
	return must(self, err), float64(self.Utime.Nano()+self.Stime.Nano()) / 1e9
}

func main() {
	history := readHistory(os.Args[1])
	_, cpuBefore := usage()
	started := time.Now()
	linearizable := porcupine.CheckOperations(registers, history)
	seconds := time.Since(started).Seconds()
	self, cpuAfter := usage()
	must(os.Stdout.Write(must(json.Marshal(map[string]any{
		"linearizable": linearizable,
		"seconds":      seconds,
		"cpu_seconds":  cpuAfter - cpuBefore,
		"max_rss":      self.Maxrss,
	}))))
}
