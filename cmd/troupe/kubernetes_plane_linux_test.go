package main

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

var kubernetesTools = flag.String("kubernetes", "", "test the chart with the Helm, etcd and Kubernetes of this folder, in a network namespace that has only loopback")

const (
	apiServer = "https://10.244.0.1:6443"
	namespace = "shop"
	// The pod with the ordinal n is at podNetwork+(10+n), and the Service for clients at balancer.
	podNetwork = "10.244.0."
	balancer   = "10.244.0.2"
)

// controlPlane is the real etcd, API server, controllers and scheduler, with machines that exist only as objects.
type controlPlane struct {
	t          *testing.T
	dir, token string
	// http trusts any certificate, as the kubelet's probes do.
	http *http.Client
}

func startControlPlane(t *testing.T, zones ...string) *controlPlane {
	if *kubernetesTools == "" {
		t.Skip("it runs only with -kubernetes; see the step kubernetes of .ci/run")
	}
	requireOwnNetwork(t)
	p := &controlPlane{t: t, dir: t.TempDir(), token: rand.Text()}
	p.http = &http.Client{Timeout: patience, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}} //nolint:gosec // See the field.
	p.system("ip", "address", "add", podNetwork+"1/24", "dev", "lo")
	t.Cleanup(func() { check(t, exec.Command("ip", "address", "delete", podNetwork+"1/24", "dev", "lo").Run()) })
	p.system("openssl", "genrsa", "-out", "accounts.key", "2048")
	p.write("tokens.csv", p.token+",admin,admin,system:masters")
	p.write("kubeconfig", fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"clusters": [{"name": "test", "cluster": {"server": %q, "insecure-skip-tls-verify": true}}],
		"users": [{"name": "test", "user": {"token": %q}}],
		"contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": %q}}]}`, apiServer, p.token, namespace))

	p.spawn("etcd", "--data-dir=etcd", "--unsafe-no-fsync", "--log-level=error")
	p.spawn("kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--cert-dir=certificates", "--token-auth-file=tokens.csv",
		"--advertise-address="+podNetwork+"1", "--service-cluster-ip-range=10.96.0.0/24", "--service-account-issuer=test",
		"--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key",
		"--disable-admission-plugins=TaintNodesByCondition", "--feature-gates=PodTopologyLabelsAdmission=true")
	eventually(t, "the API server is ready", func() bool {
		_, err := p.call(http.MethodGet, "/readyz", "")
		return err == nil
	})
	p.spawn("kube-controller-manager", "--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0",
		"--controllers=statefulset,job,persistentvolume-binder,pvc-protection,endpointslice,serviceaccount,garbagecollector")
	p.spawn("kube-scheduler", "--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0")

	p.create("/api/v1/namespaces", `{"metadata": {"name": %q, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`, namespace)
	for i, zone := range zones {
		p.create("/api/v1/nodes", `{"metadata": {"name": "machine-%[1]d", "labels": {"kubernetes.io/hostname": "machine-%[1]d", "topology.kubernetes.io/zone": %[2]q}},
			"status": {"capacity": {"cpu": "4", "memory": "8Gi", "pods": "20"}}}`, i, zone)
		p.create("/api/v1/persistentvolumes", `{"metadata": {"name": "disk-%d"},
			"spec": {"capacity": {"storage": "50Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/unused"}}}`, i)
	}
	return p
}

func (p *controlPlane) write(name, text string) {
	check(p.t, os.WriteFile(filepath.Join(p.dir, name), []byte(text), 0o600))
}

// system runs a program of the machine's, which must succeed.
func (p *controlPlane) system(program string, args ...string) {
	p.t.Helper()
	p.launch(program, args).exits(0)
}

// spawn starts Helm or a part of Kubernetes.
func (p *controlPlane) spawn(tool string, args ...string) child {
	p.t.Helper()
	return p.launch(filepath.Join(*kubernetesTools, tool), args)
}

func (p *controlPlane) launch(program string, args []string) child {
	p.t.Helper()
	command := exec.Command(program, args...)
	command.Dir, command.Env = p.dir, environment("KUBECONFIG="+filepath.Join(p.dir, "kubeconfig"), "HOME="+p.dir)
	return start(p.t, command)
}

func (p *controlPlane) create(path, format string, args ...any) {
	p.t.Helper()
	_, err := p.call(http.MethodPost, path, fmt.Sprintf(format, args...))
	check(p.t, err)
}

// call returns the API server's answer, or an error unless it is a success.
func (p *controlPlane) call(method, path, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(p.t.Context(), method, apiServer+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+p.token)
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := p.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s", method, path, bytes.TrimSpace(answer))
	}
	return answer, err
}

// inNamespace returns the path of the test's objects of a kind, or of one of them.
func inNamespace(parts ...string) string {
	return "/api/v1/namespaces/" + namespace + "/" + strings.Join(parts, "/")
}

func fetchObject[T any](p *controlPlane, path string) (object T, err error) {
	answer, err := p.call(http.MethodGet, path, "")
	if err != nil {
		return object, err
	}
	return object, json.Unmarshal(answer, &object)
}
