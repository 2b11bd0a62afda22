# Starts the control plane in this network namespace, each node as a QEMU guest, and then the operator.

start() { { setsid -w "${@:2}" || true; echo "$1" >"$work/ended"; } >"$work/$1.log" 2>&1 </dev/null & }

await() {
  local end=$((SECONDS + 900))
  until "${@:2}" >/dev/null 2>&1; do
    [[ ! -f $work/ended ]] || { tail -n 40 "$work/$(<"$work/ended").log" >&2; say "$(<"$work/ended") has ended"; exit 1; }
    ((SECONDS < end)) || { tail -n 20 "$work"/*.log >&2; say "gave up waiting for $1"; exit 1; }
    sleep 2
  done
}

phase() { kubeadm init phase "$@" --config "$work/kubeadm.yaml" >>"$work/kubeadm.log"; }

start_control_plane() {
  local pki=$work/pki
  cat >"$work/kubeadm.yaml" <<YAML
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 192.0.2.1}
nodeRegistration: {name: control-plane, criSocket: "unix:///none"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v$kubernetes
controlPlaneEndpoint: 192.0.2.1:6443
certificatesDir: $pki
networking: {podSubnet: 10.244.0.0/16, serviceSubnet: 10.96.0.0/12}
YAML
  phase certs all
  phase kubeconfig all --kubeconfig-dir "$work"
  start etcd etcd --data-dir "$work/etcd"
  # No kube-proxy runs here, so the API server calls a webhook's Service at its endpoints.
  start api-server kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address 192.0.2.1 \
    --tls-cert-file "$pki/apiserver.crt" --tls-private-key-file "$pki/apiserver.key" --client-ca-file "$pki/ca.crt" \
    --kubelet-client-certificate "$pki/apiserver-kubelet-client.crt" --kubelet-client-key "$pki/apiserver-kubelet-client.key" \
    --service-account-key-file "$pki/sa.pub" --service-account-signing-key-file "$pki/sa.key" --service-account-issuer cluster \
    --authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction --allow-privileged \
    --service-cluster-ip-range 10.96.0.0/12 --kubelet-preferred-address-types InternalIP --enable-aggregator-routing
  await "the API server" kubectl get --raw /readyz
  start controller-manager kube-controller-manager --kubeconfig "$work/controller-manager.conf" --leader-elect=false --secure-port 0 \
    --use-service-account-credentials --service-account-private-key-file "$pki/sa.key" --root-ca-file "$pki/ca.crt"
  start scheduler kube-scheduler --kubeconfig "$work/scheduler.conf" --leader-elect=false --secure-port 0
  phase upload-config kubeadm --kubeconfig "$KUBECONFIG"
  phase addon kube-proxy --kubeconfig "$KUBECONFIG"
}

start_node() {
  local name=node-$1 own=$work/node-$1
  ip tuntap add "$name" mode tap
  ip link set "$name" master nodes up
  ip route add "10.244.$1.0/24" via "192.0.2.$((10 + $1))"
  install -D "$work/pki/ca.crt" "$own/etc/cluster-ca.crt"
  kubeadm kubeconfig user --config "$work/kubeadm.yaml" --org system:nodes --client-name "system:node:$name" >"$own/etc/kubelet.conf"
  (cat "$work/common.cpio" && cd "$own" && find . | cpio --quiet -o -H newc) >"$own.cpio"
  start "$name" qemu-system-x86_64 -accel tcg -m 4G -nodefaults -display none -serial stdio -no-reboot \
    -kernel "$work/kernel" -initrd "$own.cpio" -append "console=ttyS0 quiet panic=-1 mitigations=off number=$1 nodes=$nodes" \
    -nic "tap,model=virtio-net-pci,ifname=$name,script=no,downscript=no,mac=52:54:00:00:00:$((10 + $1))"
}

ip link set lo up
ip link add nodes address 52:54:00:00:00:01 up type bridge
ip address add 192.0.2.1/24 dev nodes
say "starting the control plane and $nodes nodes; their logs are in $work"
start_control_plane
for number in $(seq "$nodes"); do start_node "$number"; done
for number in $(seq "$nodes"); do
  await "node-$number" kubectl wait --timeout 10s --for=condition=Ready "node/node-$number"
done

say "installing the operator"
kubectl apply -f "$here/shell.yaml" >/dev/null
reconvoy manifests --image localhost/reconvoy:local --api-server 192.0.2.1:6443 | kubectl apply --server-side -f - >/dev/null
for workload in daemonset/kube-proxy daemonset/shell deployment/reconvoy; do
  await "$workload" kubectl -n kube-system rollout status --timeout 10s "$workload"
done
say "ready after $SECONDS s"
