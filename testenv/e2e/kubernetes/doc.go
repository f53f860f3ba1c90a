// Package kubernetes follows docs/kubernetes.md with the real Helm, API server, scheduler and
// controllers. The tests play the kubelet, the cluster's DNS and cert-manager, and run the
// image under runc.
//
// They are part of `make soak`, and need root, runc, ip and nsenter. The control plane is on
// loopback. The pods are in network namespaces that reach nothing but each other and this process.
package kubernetes
