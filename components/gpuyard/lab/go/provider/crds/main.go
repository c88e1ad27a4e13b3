// Prints the CRDs that the Karpenter build beside it serves, as a JSON list.
package main

import (
	"encoding/json"
	"log"
	"os"

	kwok "sigs.k8s.io/karpenter/kwok/apis"
	"sigs.k8s.io/karpenter/pkg/apis"
)

func main() {
	if err := json.NewEncoder(os.Stdout).Encode(append(apis.CRDs, kwok.CRDs...)); err != nil {
		log.Fatal(err)
	}
}
