# The bandwidth of every NIC pair on four Kubernetes nodes:
#
#   kubectl create secret generic transferbench --from-literal=token="$(openssl rand -hex 16)"
#   kubectl apply -f examples/kubernetes-job.yaml
#   kubectl logs -f -l job-name=transferbench,batch.kubernetes.io/job-completion-index=0 --tail=-1
#
# Give the image and the resource names of your cluster, and add the network attachment that puts
# the RDMA interfaces in a pod. For another number of nodes, change the three values marked "ranks".
apiVersion: v1
kind: Service
metadata:
  name: transferbench
spec:
  clusterIP: None # gives rank 0 the name transferbench-0.transferbench
  publishNotReadyAddresses: true
  selector:
    job-name: transferbench
---
apiVersion: batch/v1
kind: Job
metadata:
  name: transferbench
spec:
  completionMode: Indexed
  completions: 4 # ranks
  parallelism: 4 # ranks
  backoffLimitPerIndex: 0 # a failed sweep is a result: no retry, and rank 0 may finish its report
  template:
    metadata:
      labels:
        app: transferbench
    spec:
      subdomain: transferbench
      restartPolicy: Never
      affinity:
        podAntiAffinity: # one rank on a node
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app: transferbench
      containers:
        - name: transferbench
          image: registry.example.com/transferbench:latest
          command: [TransferBench, nicp2p]
          env:
            - name: TB_NUM_RANKS
              value: "4" # ranks
            - name: TB_RANK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: TB_MASTER_ADDR
              value: transferbench-0.transferbench
            - name: TB_TIMEOUT_SEC
              value: "600" # one node may take much longer than another to pull the image
            - name: TB_JOB_TOKEN
              valueFrom:
                secretKeyRef:
                  name: transferbench
                  key: token
            - name: NIC_TRAFFIC_CLASS
              value: "128"
          securityContext:
            capabilities:
              add: [IPC_LOCK] # registered memory is locked
          resources:
            limits:
              amd.com/gpu: 8
              rdma/hca: 1
