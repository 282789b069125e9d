// server ADDRESS PORT FILE: answers every HTTP request with the file.
package main

import (
	"log"
	"net"
	"net/http"
	"os"
)

func main() {
	page, err := os.ReadFile(os.Args[3])
	if err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("/", func(answer http.ResponseWriter, _ *http.Request) { answer.Write(page) })
	log.Fatal(http.ListenAndServe(net.JoinHostPort(os.Args[1], os.Args[2]), nil))
}
