package main

import (
	"encoding/json"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/klog/v2"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"github.com/tandem/tandem/syncer/usage"
)

// usageAPI says how full the disks are, where a kubelet does. The lower kubelets are asked only when it is.
type usageAPI struct {
	*provider
	lowerClaims corelisters.PersistentVolumeClaimLister
}

// withUsage adds those two paths to the kubelet port. The factory is the syncer's, which watches the lower claims anyway.
func (p *provider) withUsage(lower informers.SharedInformerFactory, rest http.Handler) http.Handler {
	u := usageAPI{p, lower.Core().V1().PersistentVolumeClaims().Lister()}
	mux := http.NewServeMux()
	mux.Handle("/", rest)
	mux.HandleFunc("GET /stats/summary", u.withDisks(u.serveSummary))
	mux.HandleFunc("GET /metrics", u.withDisks(serveVolumeMetrics))
	return mux
}

func (u usageAPI) withDisks(serve func(http.ResponseWriter, *http.Request, []usage.Disk)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		claims, _ := u.lowerClaims.List(labels.Everything()) // A cache cannot fail.
		pods, _ := corelisters.NewPodLister(u.lowerPods.GetIndexer()).List(labels.Everything())
		disks, err := usage.Read(r.Context(), u.lower, u.node, claims, pods)
		if err != nil && len(disks) == 0 {
			http.Error(w, err.Error()+": is deploy/lower-usage.yaml applied?", http.StatusServiceUnavailable)
			return
		} else if err != nil {
			klog.FromContext(r.Context()).Error(err, "Some disks' usage is unknown")
		}
		serve(w, r, disks)
	}
}

// serveSummary lists the pods that have a measured disk, and nothing else of them.
func (u usageAPI) serveSummary(w http.ResponseWriter, _ *http.Request, disks []usage.Disk) {
	byClaim := map[cache.ObjectName]usage.Stats{}
	for _, disk := range disks {
		byClaim[disk.Claim] = disk.Stats
	}
	summary := stats.Summary{Node: stats.NodeStats{NodeName: u.node}, Pods: []stats.PodStats{}}
	pods, _ := u.upperPods.List(labels.Everything())
	for _, pod := range pods {
		if !u.runsHere(pod) {
			continue
		}
		if volumes := volumeStatsOf(pod, byClaim); len(volumes) > 0 {
			ref := stats.PodReference{Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID)}
			summary.Pods = append(summary.Pods, stats.PodStats{PodRef: ref, VolumeStats: volumes})
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(summary) // It fails only if the client has gone.
}

func volumeStatsOf(pod *corev1.Pod, byClaim map[cache.ObjectName]usage.Stats) (all []stats.VolumeStats) {
	for _, volume := range pod.Spec.Volumes {
		claim := stats.PVCReference{Namespace: pod.Namespace}
		if volume.PersistentVolumeClaim != nil {
			claim.Name = volume.PersistentVolumeClaim.ClaimName
		} else if volume.Ephemeral != nil {
			claim.Name = ephemeral.VolumeClaimName(pod, &volume)
		}
		if figures, known := byClaim[cache.NewObjectName(claim.Namespace, claim.Name)]; known {
			all = append(all, stats.VolumeStats{Name: volume.Name, PVCRef: &claim, FsStats: stats.FsStats(figures)})
		}
	}
	return all
}

func serveVolumeMetrics(w http.ResponseWriter, r *http.Request, disks []usage.Disk) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(func(metrics chan<- prometheus.Metric) {
		for _, disk := range disks {
			for name, value := range disk.Metrics() {
				desc := prometheus.NewDesc(name, "As the lower kubelet reports it.", []string{"namespace", "persistentvolumeclaim"}, nil)
				metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), disk.Claim.Namespace, disk.Claim.Name)
			}
		}
	}))
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
}
