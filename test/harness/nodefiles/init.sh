# The node's first process. The node ends with it, and it ends when the harness closes its standard input, or dies.
busybox hostname "$1"
busybox ip link set lo up
# The kubelet and the API server have ports here that the machine chose from the default range.
echo 20000 30000 >/proc/sys/net/ipv4/ip_local_port_range
for dir in /tmp /var/log /var/lib; do
  mount -t tmpfs none "$dir"
done
mkdir -p /var/lib/kubelet/plugins_registry
mount --bind /run/registry /var/lib/kubelet/plugins_registry
mount --bind /dev/null /dev/kmsg
mount --make-rshared /
echo ready
# While the shell waits for cat, it reaps the node's orphans.
cat
exit
