apiVersion: quota.example.com/v1
kind: QuotaClaim
metadata:
  name: team
  namespace: default
spec:
  hard:
    pods: "10"
---
apiVersion: quota.example.com/v1
kind: QuotaBinding
metadata:
  name: web
  namespace: default
spec:
  quotaName: team
