// A static client: it fetches a URL, or prints the microseconds that a connection on loopback takes.
package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sort"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	if len(os.Args) > 1 {
		began := time.Now()
		size := must(io.Copy(io.Discard, must(http.Get(os.Args[1])).Body))
		fmt.Println(float64(size) / time.Since(began).Seconds())
		return
	}
	server, times := must(net.Listen("tcp", "127.0.0.1:0")), make([]float64, 1000)
	for index := range times {
		began := time.Now()
		client := must(net.Dial("tcp", server.Addr().String()))
		times[index] = time.Since(began).Seconds() * 1e6
		must(server.Accept()).Close()
		client.Close()
	}
	sort.Float64s(times)
	fmt.Println(times[len(times)/2])
}
