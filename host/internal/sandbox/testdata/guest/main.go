//go:build wasip1

// The test guest does what the first word of its request says.
package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
	"unsafe"
)

//go:wasmimport tenon take
func take(ptr unsafe.Pointer)

//go:wasmimport tenon ask
func ask(ptr unsafe.Pointer, size uint32) uint32

//go:wasmimport tenon finish
func finish(ptr unsafe.Pointer, size uint32)

func main() {}

// Whatever init does is in the snapshot, such as filling encoding/json's caches.
func init() {
	render(`{"metadata":{"labels":{"a":"b"}},"spec":{"replicas":1,"env":[{"name":"a"}]}}`)
}

func receive(size uint32) []byte {
	b := make([]byte, size)
	take(unsafe.Pointer(unsafe.SliceData(b)))
	return b
}

func reply(s string) { finish(unsafe.Pointer(unsafe.StringData(s)), uint32(len(s))) }

var (
	calls int
	kept  [][]byte
)

func recurse(n int) int { return recurse(n+1) + 1 } //nolint:staticcheck // endless on purpose

var _ = run // linters do not count an export as a use

//go:wasmexport tenon_run
func run(size uint32) {
	calls++
	verb, arg, _ := strings.Cut(string(receive(size)), " ")
	n, _ := strconv.Atoi(arg)
	switch verb {
	case "echo":
		reply(arg)
	case "ask":
		reply(string(receive(ask(unsafe.Pointer(unsafe.StringData(arg)), uint32(len(arg))))))
	case "state":
		reply(fmt.Sprint(calls, len(kept), time.Now().UnixNano(), rand.Text(), map[int]int{1: 1}))
	case "world":
		_, err := os.ReadDir("/")
		before := time.Now()
		time.Sleep(time.Hour)
		reply(fmt.Sprint(os.Args, os.Environ(), err != nil, before.Year(), time.Since(before).Round(time.Minute)))
	case "allocate":
		for range n {
			b := make([]byte, 1<<20)
			b[0], b[len(b)-1] = b[0]+1, b[len(b)-1]+1
			kept = append(kept, b)
		}
		reply(fmt.Sprint(len(kept), kept[n-1][0]))
	case "loop":
		for {
			calls++
		}
	case "recurse":
		calls = recurse(0)
	case "panic":
		fmt.Print(strings.Repeat("noise\n", n))
		panic("boom\nsecond line")
	case "pointer":
		panic(&calls)
	case "nil":
		reply(string(kept[n]))
	case "exit":
		os.Exit(n)
	case "huge":
		finish(unsafe.Pointer(&calls), 33<<20)
	case "json":
		reply(render(arg))
	}
}

type object struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name        string            `json:"name"`
		Namespace   string            `json:"namespace"`
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		Image    string `json:"image"`
		Replicas int    `json:"replicas"`
		Env      []struct {
			Name  string `json:"name"`
			Value string `json:"value"`
		} `json:"env"`
	} `json:"spec"`
}

func render(request string) string {
	var parent object
	if err := json.Unmarshal([]byte(request), &parent); err != nil {
		panic(err)
	}
	first, second := parent, parent
	first.Kind, second.Kind = "Deployment", "StatefulSet"
	out, err := json.Marshal(map[string]any{"objects": []object{first, second}, "status": parent.Metadata})
	if err != nil {
		panic(err)
	}
	return string(out)
}
