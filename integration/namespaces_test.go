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

// The servers' addresses. They exist only in the namespaces of the test.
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

// ip runs commands in the namespace of a process, or for 0 in the hub.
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

func inNamespace(t *testing.T, pid int, inner *exec.Cmd) *exec.Cmd {
	command := exec.CommandContext(t.Context(), "nsenter", append([]string{"--net", "--target", strconv.Itoa(pid)}, inner.Args...)...)
	command.Dir = inner.Dir
	command.Env = inner.Env
	return command
}

// machine is a network namespace with one cable to Kafka and one to the store.
type machine struct {
	// pid is of a process that holds the namespace.
	pid    int
	cables []string
}

func newMachine(t *testing.T, number int) *machine {
	holder := exec.CommandContext(t.Context(), "unshare", "--net", "sleep", "infinity")
	if err := holder.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = holder.Wait() })
	m := &machine{pid: holder.Process.Pid}
	for name := []byte{}; string(name) != "sleep\n"; time.Sleep(10 * time.Millisecond) {
		name, _ = os.ReadFile(fmt.Sprintf("/proc/%d/comm", m.pid))
	}
	for i, host := range []string{kafkaHost, storeHost} {
		cable := fmt.Sprint("cable", number, "-", i)
		subnet := fmt.Sprint("10.", number+1, ".", i)
		ip(t, 0, fmt.Sprintf("link add name %s type veth peer name eth%d netns %d", cable, i, m.pid), "address add "+subnet+".1/24 dev "+cable, "link set "+cable+" up")
		ip(t, m.pid, fmt.Sprintf("address add %s.2/24 dev eth%d", subnet, i), fmt.Sprintf("link set eth%d up", i), "route add "+host+" via "+subnet+".1")
		m.cables = append(m.cables, cable)
	}
	return m
}

// setCables takes the hub's ends up or down, so that the machine's packets just vanish.
func setCables(t *testing.T, state string, cables ...string) {
	for _, cable := range cables {
		ip(t, 0, "link set "+cable+" "+state)
	}
}
