# A build in a Kubernetes runner pod. When a container passes its limit, the kubelet has the kernel
# kill all of it; buildprep reads that limit and acts first, with no capability.
apiVersion: v1
kind: Pod
metadata:
  name: wheel-builder
spec:
  restartPolicy: Never
  containers:
    - name: build
      image: wheel-builder:latest # With nvcc, torch, buildprep and the source.
      workingDir: /src
      command: [sh, -c]
      args:
        - buildprep run --arch 9.0 --profile cache/profile.json -- pip wheel --no-build-isolation --no-deps -w dist .
      resources:
        requests: { cpu: "16", memory: 48Gi }
        limits: { cpu: "16", memory: 48Gi }
      securityContext:
        runAsNonRoot: true
        runAsUser: 1001
        allowPrivilegeEscalation: false
        capabilities: { drop: [ALL] }
        seccompProfile: { type: RuntimeDefault }
      volumeMounts:
        - { name: cache, mountPath: /src/cache }
  volumes:
    - name: cache
      persistentVolumeClaim: { claimName: build-cache }
