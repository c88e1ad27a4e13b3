// Stands in for the part of a newer Python host that starts a policy pack, which the older host lacks.
//
// A newer engine sends the stack's config in a call. Pulumi's own proxy takes that call, and the pack then starts with the
// variables that it expects. The older host runs this as the pack's Python, with the pack's folder and the engine's address.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/pulumi/pulumi/sdk/v3"
)

func main() {
	pack, engine, ctx := os.Args[1], os.Args[2], context.Background()
	proxy, toProxy, err := sdk.NewPolicyProxy(ctx, os.Stdout)
	must(err)
	stack, err := proxy.AwaitConfiguration(ctx)
	must(err)
	config, err := json.Marshal(stack.GetConfig())
	must(err)

	python := exec.Command(os.Getenv("GPUYARD_LAB_PYTHON"), "-u", "-m", "pulumi.policy", engine, pack)
	python.Dir, python.Stdout, python.Stderr = pack, toProxy, os.Stderr
	python.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	python.Env = append(os.Environ(),
		"PULUMI_CONFIG="+string(config),
		"PULUMI_PROJECT="+stack.GetProject(),
		"PULUMI_STACK="+stack.GetStack(),
		"PULUMI_DRY_RUN="+strconv.FormatBool(stack.GetDryRun()),
	)
	must(python.Start())
	must(proxy.Attach(ctx, python))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
