//go:build interop

package integration

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"merger/integration/internal/peer"
)

// kafkaHost and storeHost are the addresses of the broker and the S3 server. They exist only inside the test's network
// namespaces.
const kafkaHost, storeHost = "10.0.0.1", "10.0.0.2"

// enterHub moves a test into its own network namespace, the hub, where the test can create and cut network links.
//
// Outside the hub, enterHub runs the test again in a child process inside the hub, with the given flags. It fails the
// test if the child fails, and returns false; the caller must then return. In the child process, it returns true.
// The caller must not call t.Parallel.
func enterHub(t *testing.T, flags ...string) bool {
	const insideHub = "MERGER_TEST_HUB"
	if os.Getenv(insideHub) != "" {
		ip(t, 0, "link set lo up", "address add "+kafkaHost+" dev lo", "address add "+storeHost+" dev lo")
		return true
	}
	args := []string{"--net", os.Args[0], "-test.v", "-test.timeout=0", "-test.run=^" + t.Name() + "$"}
	if os.Geteuid() != 0 {
		args = append([]string{"--map-root-user"}, args...)
	}
	child := exec.CommandContext(t.Context(), "unshare", append(args, flags...)...)
	child.Env = append(child.Environ(), insideHub+"=1", binaryVariable+"="+binary)
	var output strings.Builder
	child.Stdout = &output
	child.Stderr = &output
	// The child mostly waits for timeouts. It starts before t.Parallel, so that it does not wait for a free slot and
	// then finish long after all other tests.
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	t.Parallel()
	err := child.Wait()
	t.Log(output.String())
	if err != nil || !strings.Contains(output.String(), "--- PASS: "+t.Name()) {
		t.Error("the test has failed in its network namespace: ", err)
	}
	return false
}

// ip runs commands of the ip tool in the network namespace of a process. A pid of 0 stands for the hub.
func ip(t *testing.T, pid int, commands ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "ip", "-batch", "-")
	if pid != 0 {
		command = inNamespace(t, pid, command)
	}
	command.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if _, err := peer.Output(command); err != nil {
		t.Fatal(err)
	}
}

// inNamespace returns a command that runs inner in the network namespace of a process.
func inNamespace(t *testing.T, pid int, inner *exec.Cmd) *exec.Cmd {
	command := exec.CommandContext(t.Context(), "nsenter",
		append([]string{"--net", "--target", strconv.Itoa(pid)}, inner.Args...)...)
	command.Dir = inner.Dir
	command.Env = inner.Env
	return command
}

// machine simulates a computer with a network namespace. It has two cables, which are veth pairs, to the hub.
type machine struct {
	// pid is the id of a sleeping process that keeps the namespace alive.
	pid int
	// kafkaCable is the name, in the hub, of the link that carries the machine's traffic to kafkaHost.
	kafkaCable string
	// storeCable is the name, in the hub, of the link that carries the machine's traffic to storeHost.
	storeCable string
}

// newMachine creates a machine. Each machine of a test needs its own number, from which its addresses are derived.
func newMachine(t *testing.T, number int) *machine {
	holder := exec.CommandContext(t.Context(), "unshare", "--net", "sleep", "infinity")
	if err := holder.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = holder.Wait() })
	m := &machine{pid: holder.Process.Pid}
	// The namespace exists once unshare has replaced itself with sleep.
	for {
		program, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", m.pid))
		if string(program) == "sleep\n" {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	connect := func(port int, host string) (cable string) {
		cable = fmt.Sprint("cable", number, "-", port)
		device := fmt.Sprint("eth", port)
		subnet := fmt.Sprint("10.", number+1, ".", port)
		ip(t, 0,
			fmt.Sprintf("link add name %s type veth peer name %s netns %d", cable, device, m.pid),
			"address add "+subnet+".1/24 dev "+cable,
			"link set "+cable+" up")
		ip(t, m.pid,
			"address add "+subnet+".2/24 dev "+device,
			"link set "+device+" up",
			"route add "+host+" via "+subnet+".1")
		return cable
	}
	m.kafkaCable = connect(0, kafkaHost)
	m.storeCable = connect(1, storeHost)
	return m
}

// setCables sets the hub's ends of the cables "up" or "down". While a cable is down, its packets vanish without an
// error.
func setCables(t *testing.T, state string, cables ...string) {
	for _, cable := range cables {
		ip(t, 0, "link set "+cable+" "+state)
	}
}
