# The governor on every build node of a Kubernetes cluster. The pods that build need no change.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: buildprep-govern
  namespace: kube-system # GKE admits the priority class below only here.
spec:
  selector:
    matchLabels: { app: buildprep-govern }
  template:
    metadata:
      labels: { app: buildprep-govern }
    spec:
      nodeSelector: { role: build }
      tolerations: [{ operator: Exists }]
      priorityClassName: system-node-critical
      # It has to see the node's processes, and their cgroups, which only a privileged container does.
      hostPID: true
      automountServiceAccountToken: false
      containers:
        - name: governor
          image: buildprep:latest # Any image with the buildprep binary.
          # With no --only: the containers of a Docker-in-Docker pod lie outside that pod's cgroup.
          command: [buildprep, govern, serve]
          securityContext: { privileged: true }
          resources:
            requests: { cpu: 50m, memory: 64Mi }
          volumeMounts:
            - { name: state, mountPath: /run/buildprep }
            - { name: profile, mountPath: /var/lib/buildprep }
      volumes:
        - name: state
          hostPath: { path: /run/buildprep, type: DirectoryOrCreate }
        - name: profile
          hostPath: { path: /var/lib/buildprep, type: DirectoryOrCreate }
