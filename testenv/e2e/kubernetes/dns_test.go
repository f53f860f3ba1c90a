//go:build soak

package kubernetes

import (
	"net"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"waldex/testenv"
)

const (
	domain     = namespaceName + ".svc.cluster.local"
	resolvConf = "nameserver " + hubAddress + "\nsearch " + domain + " svc.cluster.local cluster.local\noptions ndots:5\n"
	// dnsLag is how long an answer may be out of date.
	dnsLag = 2 * time.Second
)

// nameServer answers for Services from their EndpointSlices. Having no kube-proxy, it gives the
// pods' addresses for every Service.
type nameServer struct {
	records atomic.Pointer[map[string][]string]
	// frozen keeps the records as they are.
	frozen atomic.Bool
}

func startNameServer(t *testing.T, api *controlPlane, pods *network) *nameServer {
	s := new(nameServer)
	s.refresh(api)
	var socket net.PacketConn
	testenv.Must(t, pods.hub.inside(func() (err error) {
		socket, err = net.ListenPacket("udp", hubAddress+":53")
		return err
	}))
	t.Cleanup(func() { _ = socket.Close() })
	go s.serve(socket)
	every(t, dnsLag, func() { s.refresh(api) })
	return s
}

func (s *nameServer) refresh(api *controlPlane) {
	if s.frozen.Load() {
		return
	}
	records := map[string][]string{"db.example.": {hubAddress}, "search.example.": {hubAddress}}
	for _, slice := range api.list("/apis/discovery.k8s.io/v1/namespaces/" + namespaceName + "/endpointslices") {
		service := slice.Get(`metadata.labels.kubernetes\.io/service-name`).Str + "." + domain + "."
		for _, endpoint := range slice.Get("endpoints.#(conditions.ready==true)#").Array() {
			address := endpoint.Get("addresses.0").Str
			records[service] = append(records[service], address)
			if host := endpoint.Get("hostname"); host.Exists() {
				records[host.Str+"."+service] = []string{address}
			}
		}
	}
	s.records.Store(&records)
}

func (s *nameServer) serve(socket net.PacketConn) {
	packet := make([]byte, 1500)
	for {
		size, from, err := socket.ReadFrom(packet)
		if err != nil {
			return
		}
		var query dnsmessage.Message
		if query.Unpack(packet[:size]) != nil || len(query.Questions) != 1 {
			continue
		}
		question := query.Questions[0]
		reply := dnsmessage.Message{Header: dnsmessage.Header{ID: query.ID, Response: true, Authoritative: true}, Questions: query.Questions}
		addresses := (*s.records.Load())[question.Name.String()]
		if addresses == nil {
			reply.RCode = dnsmessage.RCodeNameError
		}
		for _, address := range addresses {
			if question.Type == dnsmessage.TypeA {
				reply.Answers = append(reply.Answers, dnsmessage.Resource{
					Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
					Body:   &dnsmessage.AResource{A: netip.MustParseAddr(address).As4()},
				})
			}
		}
		if packed, err := reply.Pack(); err == nil {
			_, _ = socket.WriteTo(packed, from) // The pod asks again.
		}
	}
}
